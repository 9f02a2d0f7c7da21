//! The facts of all ranks, put together for the user.

#![forbid(unsafe_code)]

use super::checks::Latency;
use super::facts::{Facts, Limits};
use super::problems::{self, Problem};
use super::variables;
use crate::job::{self, Job};
use crate::text::{self, plural};
use serde::Serialize;
use std::collections::BTreeSet;

/// The text lists this many hosts. JSON has all.
const HOSTS_SHOWN: usize = 16;

/// A host, as its lowest rank sees it. The optional fields are `None` if the runtime did not start.
#[derive(Serialize)]
struct Host<'a> {
    name: &'a str,
    ranks: Vec<usize>,
    cores: Option<usize>,
    shares_memory: Option<bool>,
    simd: Option<&'a str>,
    available_bytes: Option<u64>,
    limits: Limits,
}

#[derive(Serialize)]
pub struct Diagnosis<'a> {
    version: &'static str,
    mpi: String,
    thread_level: String,
    ranks: usize,
    hosts: Vec<Host<'a>>,
    route: Option<&'a str>,
    route_reason: Option<&'a str>,
    /// Each plan that would have come before the chosen plan, and why it does not apply.
    passed_over: &'a [String],
    domain_size: Option<usize>,
    /// Each setting that any rank has, as `NAME=value`.
    settings: BTreeSet<String>,
    check_passed: bool,
    latencies: Vec<Latency>,
    pub problems: Vec<Problem>,
}

impl<'a> Host<'a> {
    fn new(facts: &'a Facts, ranks: Vec<usize>) -> Host<'a> {
        let engine = facts.engine.as_ref();
        Host {
            name: &facts.host,
            ranks,
            cores: engine.map(|engine| engine.cores),
            shares_memory: engine.map(|engine| engine.unshared_reason.is_none()),
            simd: engine.map(|engine| engine.simd.as_str()),
            available_bytes: engine.map(|engine| engine.available_bytes),
            limits: facts.limits,
        }
    }

    fn text(&self) -> String {
        line("Host", &format!("{}: {}", self.name, self.processors()))
            + &line("", &self.resources())
    }

    fn processors(&self) -> String {
        let mut parts = vec![text::ranks(&self.ranks)];
        if let Some(cores) = self.cores {
            parts.push(plural(cores, "core"));
        }
        match self.shares_memory {
            Some(true) => parts.push("shared memory".into()),
            Some(false) => parts.push("NO shared memory".into()),
            None => (),
        }
        if let Some(simd) = self.simd {
            parts.push(format!("SIMD {simd}"));
        }
        parts.join("; ")
    }

    fn resources(&self) -> String {
        let mut parts = Vec::new();
        if let Some(bytes) = self.available_bytes {
            parts.push(format!("{} available", text::bytes(bytes as f64)));
        }
        parts.push(match self.limits.address_space_bytes {
            Some(bytes) => format!("{} address space", text::bytes(bytes as f64)),
            None => "unlimited address space".into(),
        });
        parts.push(match self.limits.open_files {
            Some(files) => format!("{files} open files"),
            None => "unlimited open files".into(),
        });
        parts.join("; ")
    }
}

fn line(label: &str, value: &str) -> String {
    format!("{label:10}{value}\n")
}

impl<'a> Diagnosis<'a> {
    /// `all` holds the facts of each rank, in the order of the ranks.
    pub fn new(job: &Job, all: &'a [Facts], latencies: Vec<Latency>) -> Diagnosis<'a> {
        let hosts = text::group_ranks(all.iter().map(|facts| facts.host.as_str()).enumerate());
        let mut problems = Vec::new();
        if let Some(message) = job.launcher_problem() {
            problems.push(Problem {
                kind: "launcher",
                ranks: vec![0],
                message,
            });
        }
        problems.extend(problems::find(all, &hosts));
        let variables = all.iter().flat_map(|facts| &facts.variables);
        let settings = variables.filter(|(name, _)| variables::is_setting(name));
        let engine = all[0].engine.as_ref();
        Diagnosis {
            version: env!("CARGO_PKG_VERSION"),
            mpi: job::mpi_name(),
            thread_level: format!("MPI_THREAD_{:?}", job.threading).to_uppercase(),
            ranks: all.len(),
            route: engine.map(|engine| engine.route.as_str()),
            route_reason: engine.map(|engine| engine.route_reason.as_str()),
            passed_over: engine.map_or(&[], |engine| &engine.passed_over),
            domain_size: engine.map(|engine| engine.domain_size),
            settings: settings
                .map(|(name, value)| format!("{name}={value}"))
                .collect(),
            check_passed: all.iter().all(|facts| facts.failure.is_none()),
            latencies,
            problems,
            hosts: hosts
                .into_iter()
                .map(|host| Host::new(&all[host.ranks[0]], host.ranks))
                .collect(),
        }
    }

    pub fn text(&self) -> String {
        let mut out = line("ga-rs", self.version);
        out += &line("MPI", &format!("{}, with {}", self.mpi, self.thread_level));
        out += &self.host_lines();
        out += &self.route_lines();
        out += &self.settings_line();
        out += &self.check_lines();
        out += &self.problem_lines();
        out
    }

    fn host_lines(&self) -> String {
        let ranks = plural(self.ranks, "rank");
        let hosts = plural(self.hosts.len(), "host");
        let mut out = line("Job", &format!("{ranks} on {hosts}"));
        out.extend(self.hosts.iter().take(HOSTS_SHOWN).map(Host::text));
        if self.hosts.len() > HOSTS_SHOWN {
            let hidden = self.hosts.len() - HOSTS_SHOWN;
            out += &line("Host", &format!("and {hidden} more, which --json lists"));
        }
        out
    }

    /// Empty if the runtime did not start.
    fn route_lines(&self) -> String {
        let mut out = String::new();
        if let Some(route) = self.route
            && let Some(reason) = self.route_reason
            && let Some(domain_size) = self.domain_size
        {
            out += &line("Route", &format!("{route}: {reason}"));
            for plan in self.passed_over {
                out += &line("", &format!("passed over {plan}"));
            }
            out += &line("Domains", &format!("{} each", plural(domain_size, "rank")));
        }
        out
    }

    fn settings_line(&self) -> String {
        if self.settings.is_empty() {
            return line("Settings", "the defaults");
        }
        let settings: Vec<_> = self.settings.iter().map(|setting| setting.trim()).collect();
        line("Settings", &settings.join(" "))
    }

    fn check_lines(&self) -> String {
        let verdict = if self.check_passed {
            "put, get, accumulate, fetch-and-add, mutex and reduction are right"
        } else {
            "FAILED"
        };
        let mut out = line("Check", verdict);
        let time = |microseconds: f64| text::seconds(microseconds / 1e6);
        for latency in &self.latencies {
            let put = time(latency.put_microseconds);
            let get = time(latency.get_microseconds);
            let rmw = time(latency.rmw_microseconds);
            let Latency { target, route, .. } = latency;
            out += &line(
                "Latency",
                &format!("rank 0 to {target} ({route}): put {put}, get {get}, fetch-and-add {rmw}"),
            );
        }
        out
    }

    fn problem_lines(&self) -> String {
        if self.problems.is_empty() {
            return "\nNo problem found.\n".into();
        }
        let mut out = format!("\n{}:\n", plural(self.problems.len(), "problem"));
        for problem in &self.problems {
            let ranks = text::ranks(&problem.ranks);
            out += &format!("- On {ranks}, {}\n", problem.message);
        }
        out
    }
}
