//! What would make a job slow or wrong, each with its remedy.

#![forbid(unsafe_code)]

use super::facts::Facts;
use super::variables;
use crate::text::{self, RanksWith, plural};
use serde::Serialize;

#[derive(Serialize)]
pub struct Problem {
    /// One word that scripts can test for.
    pub kind: &'static str,
    pub ranks: Vec<usize>,
    pub message: String,
}

/// A problem of one rank. Ranks that have equal complaints are reported together, as one [`Problem`].
#[derive(Clone, PartialEq, Eq, Hash)]
struct Complaint {
    kind: &'static str,
    message: String,
}

fn misspelt(name: &str) -> Complaint {
    let remedy = match variables::similar_setting(name) {
        Some(setting) => format!("did you mean {setting}?"),
        None => "`ga-rs doctor --help` lists the settings".into(),
    };
    Complaint {
        kind: "variable",
        message: format!("{name} is not a setting, and has no effect: {remedy}"),
    }
}

/// Complains if the rank's host has more ranks, or more threads of BLAS, than cores. `ranks` and
/// `cores` are the counts of that host.
fn oversubscription(facts: &Facts, ranks: usize, cores: usize) -> Vec<Complaint> {
    let host = format!(
        "the host has {} on {}",
        plural(ranks, "rank"),
        plural(cores, "core")
    );
    let mut found = Vec::new();
    if ranks > cores {
        let remedy = format!(
            "start at most {cores} there, or check the launcher's binding and the batch job's cores"
        );
        found.push(Complaint {
            kind: "cores",
            message: format!("{host}, so they take turns: {remedy}"),
        });
    }
    // If no variable is set, a threaded BLAS starts a thread for each core that the rank may use.
    let asked = facts.blas_threads.as_ref();
    let threads = asked.map_or(facts.own_cores, |asked| asked.threads);
    let variable = asked.map_or("OMP_NUM_THREADS", |asked| &asked.variable);
    if threads > 1 && threads.saturating_mul(ranks) > cores {
        let cores_per_rank = (cores / ranks).max(1);
        let message = format!(
            "{host}, and a threaded BLAS would start {threads} threads in each rank: give every rank {variable}={cores_per_rank}"
        );
        found.push(Complaint {
            kind: "blas",
            message,
        });
    }
    found
}

fn complaints_of_rank(facts: &Facts, ranks_on_host: usize) -> Vec<Complaint> {
    let mut found = Vec::new();
    if let Some(cause) = &facts.failure {
        found.push(Complaint {
            kind: "failure",
            message: cause.clone(),
        });
    }
    for name in facts.variables.keys() {
        if !variables::is_setting(name) {
            found.push(misspelt(name));
        }
    }
    let Some(engine) = &facts.engine else {
        return found;
    };
    if let Some(reason) = &engine.unshared_reason {
        let remedy = "run a host's ranks in one network namespace, with memfd_create allowed";
        let message = format!(
            "the host's ranks cannot share memory ({reason}), so they use MPI, which is slower: {remedy}"
        );
        found.push(Complaint {
            kind: "sharing",
            message,
        });
    }
    found.extend(oversubscription(facts, ranks_on_host, engine.cores));
    if let Some(limit) = facts.limits.address_space_bytes
        && limit < engine.available_bytes
    {
        let limit = text::bytes(limit as f64);
        let message = format!(
            "each rank maps all of its host's arrays, but may map only {limit}, which is less than the free memory: raise `ulimit -v`"
        );
        found.push(Complaint {
            kind: "address-space",
            message,
        });
    }
    found
}

/// `all` holds the facts of each rank, in the order of the ranks.
pub fn find(all: &[Facts], hosts: &[RanksWith<&str>]) -> Vec<Problem> {
    let mut found = Vec::new();
    for host in hosts {
        for &rank in &host.ranks {
            for complaint in complaints_of_rank(&all[rank], host.ranks.len()) {
                found.push((rank, complaint));
            }
        }
    }
    found.sort_by_key(|(rank, _)| *rank);
    let problems = text::group_ranks(found).into_iter().map(|group| Problem {
        kind: group.value.kind,
        ranks: group.ranks,
        message: group.value.message,
    });
    problems.collect()
}
