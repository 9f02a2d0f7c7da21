//! What would make a job slow or wrong, each with its remedy.

#![forbid(unsafe_code)]

use super::facts::Facts;
use super::variables;
use crate::text::{self, plural};
use serde::Serialize;

#[derive(Serialize)]
pub struct Problem {
    /// A word for scripts.
    pub kind: &'static str,
    pub ranks: Vec<usize>,
    pub message: String,
}

/// A kind and a message. Ranks that have the same one are reported together.
type Complaint = (&'static str, String);

fn misspelt(name: &str) -> Complaint {
    let remedy = match variables::meant(name) {
        Some(setting) => format!("did you mean {setting}?"),
        None => "`ga-rs doctor --help` lists the settings".into(),
    };
    (
        "variable",
        format!("{name} is not a setting, and has no effect: {remedy}"),
    )
}

/// `ranks` and `cores` are those of the rank's host.
fn crowding(facts: &Facts, ranks: usize, cores: usize) -> Vec<Complaint> {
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
        found.push(("cores", format!("{host}, so they take turns: {remedy}")));
    }
    let (threads, cause) = match &facts.blas_threads {
        Some((threads, name)) => (*threads, name.as_str()),
        None => (facts.own_cores, "OMP_NUM_THREADS"),
    };
    if threads > 1 && threads.saturating_mul(ranks) > cores {
        let fair = (cores / ranks).max(1);
        let message = format!(
            "{host}, and a threaded BLAS would start {threads} threads in each rank: give every rank {cause}={fair}"
        );
        found.push(("blas", message));
    }
    found
}

fn of_rank(facts: &Facts, ranks_on_host: usize) -> Vec<Complaint> {
    let mut found: Vec<_> = facts
        .failure
        .iter()
        .map(|cause| ("failure", cause.clone()))
        .collect();
    let unknown = facts
        .variables
        .keys()
        .filter(|name| !variables::is_setting(name));
    found.extend(unknown.map(|name| misspelt(name)));
    let Some(engine) = &facts.engine else {
        return found;
    };
    if let Some(reason) = &engine.unshared_reason {
        let remedy = "run a host's ranks in one network namespace, with memfd_create allowed";
        found.push(("sharing", format!("the host's ranks cannot share memory ({reason}), so they use MPI, which is slower: {remedy}")));
    }
    found.extend(crowding(facts, ranks_on_host, engine.cores));
    if let Some(limit) = facts
        .limits
        .address_space_bytes
        .filter(|&limit| limit < engine.available_bytes)
    {
        let limit = text::bytes(limit as f64);
        let message = format!(
            "each rank maps all of its host's arrays, but may map only {limit}, which is less than the free memory: raise `ulimit -v`"
        );
        found.push(("address-space", message));
    }
    found
}

pub fn find(all: &[Facts], hosts: &[(&str, Vec<usize>)]) -> Vec<Problem> {
    let mut found = Vec::new();
    for (_, ranks) in hosts {
        for &rank in ranks {
            found.extend(
                of_rank(&all[rank], ranks.len())
                    .into_iter()
                    .map(|complaint| (rank, complaint)),
            );
        }
    }
    found.sort_by_key(|(rank, _)| *rank);
    let problem = |((kind, message), ranks)| Problem {
        kind,
        ranks,
        message,
    };
    text::ranks_by(found).into_iter().map(problem).collect()
}
