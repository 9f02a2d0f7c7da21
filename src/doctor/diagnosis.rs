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

/// As its lowest rank sees it. What only the runtime knows is `None` if that did not start.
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
    passed_over: &'a [String],
    domain_size: Option<usize>,
    /// `NAME=value`, of any rank.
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
        let sharing = |shares| {
            if shares {
                "shared memory"
            } else {
                "NO shared memory"
            }
        };
        let limit =
            |limit: Option<u64>, unit: fn(u64) -> String| limit.map_or("unlimited".into(), unit);
        let parts = [
            Some(text::ranks(&self.ranks)),
            self.cores.map(|cores| plural(cores, "core")),
            self.shares_memory.map(|shares| sharing(shares).into()),
            self.simd.map(|simd| format!("SIMD {simd}")),
        ];
        let limits = [
            self.available_bytes
                .map(|bytes| text::bytes(bytes as f64) + " available"),
            Some(
                limit(self.limits.address_space_bytes, |bytes| {
                    text::bytes(bytes as f64)
                }) + " address space",
            ),
            Some(limit(self.limits.open_files, |files| files.to_string()) + " open files"),
        ];
        let list = |parts: &[Option<String>]| {
            parts
                .iter()
                .flatten()
                .cloned()
                .collect::<Vec<_>>()
                .join("; ")
        };
        line("Host", &format!("{}: {}", self.name, list(&parts))) + &line("", &list(&limits))
    }
}

fn line(label: &str, value: &str) -> String {
    format!("{label:10}{value}\n")
}

impl<'a> Diagnosis<'a> {
    pub fn new(job: &Job, all: &'a [Facts], latencies: Option<Vec<Latency>>) -> Diagnosis<'a> {
        let hosts = text::ranks_by(all.iter().map(|facts| facts.host.as_str()).enumerate());
        let launcher = job.launcher_problem().map(|message| Problem {
            kind: "launcher",
            ranks: vec![0],
            message,
        });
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
            latencies: latencies.unwrap_or_default(),
            problems: launcher
                .into_iter()
                .chain(problems::find(all, &hosts))
                .collect(),
            hosts: hosts
                .into_iter()
                .map(|(_, ranks)| Host::new(&all[ranks[0]], ranks))
                .collect(),
        }
    }

    pub fn text(&self) -> String {
        let mut out = line("ga-rs", self.version);
        out += &line("MPI", &format!("{}, with {}", self.mpi, self.thread_level));
        out += &line(
            "Job",
            &format!(
                "{} on {}",
                plural(self.ranks, "rank"),
                plural(self.hosts.len(), "host")
            ),
        );
        out.extend(self.hosts.iter().take(HOSTS_SHOWN).map(Host::text));
        if self.hosts.len() > HOSTS_SHOWN {
            out += &line(
                "Host",
                &format!(
                    "and {} more, which --json lists",
                    self.hosts.len() - HOSTS_SHOWN
                ),
            );
        }
        if let (Some(route), Some(reason), Some(domain)) =
            (self.route, self.route_reason, self.domain_size)
        {
            out += &line("Route", &format!("{route}: {reason}"));
            for row in self.passed_over {
                out += &line("", &format!("passed over {row}"));
            }
            out += &line("Domains", &format!("{} each", plural(domain, "rank")));
        }
        let settings: Vec<_> = self.settings.iter().map(|setting| setting.trim()).collect();
        out += &line(
            "Settings",
            &if settings.is_empty() {
                "the defaults".into()
            } else {
                settings.join(" ")
            },
        );
        out += &line(
            "Check",
            match self.check_passed {
                true => "put, get, accumulate, fetch-and-add, mutex and reduction are right",
                false => "FAILED",
            },
        );
        for latency in &self.latencies {
            let times = [
                latency.put_microseconds,
                latency.get_microseconds,
                latency.rmw_microseconds,
            ];
            let [put, get, rmw] = times.map(|microseconds| text::seconds(microseconds / 1e6));
            let Latency { target, route, .. } = latency;
            out += &line(
                "Latency",
                &format!("rank 0 to {target} ({route}): put {put}, get {get}, fetch-and-add {rmw}"),
            );
        }
        out += &match self.problems.len() {
            0 => "\nNo problem found.\n".into(),
            count => format!("\n{}:\n", plural(count, "problem")),
        };
        let item = |problem: &Problem| {
            format!(
                "- On {}, {}\n",
                text::ranks(&problem.ranks),
                problem.message
            )
        };
        out.extend(self.problems.iter().map(item));
        out
    }
}
