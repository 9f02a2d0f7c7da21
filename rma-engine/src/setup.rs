//! What a runtime found when it started.

#![forbid(unsafe_code)]

use crate::{Rank, Runtime};

/// Facts about the job and this rank's host, for diagnosis. The texts may change between releases.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// For each rank, the lowest rank that shares memory with it.
    pub hosts: Vec<Rank>,
    /// The cores that the ranks of this machine may use, all together.
    pub cores: usize,
    /// Why the job uses its route.
    pub route_reason: String,
    /// Why the ranks of this machine cannot share memory, if they cannot.
    pub unshared_reason: Option<String>,
    /// The bytes that allocations may still take on this machine.
    pub available_bytes: u64,
}

/// The part of a [`Setup`] that only start-up knows.
pub(crate) struct Findings {
    pub cores: usize,
    pub route_reason: String,
    pub unshared_reason: Option<String>,
}

impl Runtime {
    /// Describes the job and this rank's host. Local.
    pub fn setup(&self) -> Setup {
        let (topology, findings) = (&self.core.host.topology, &self.core.findings);
        let ranks = (0..topology.size() as u32).map(Rank);
        Setup {
            hosts: ranks.map(|rank| topology.leader(rank)).collect(),
            cores: findings.cores,
            route_reason: findings.route_reason.clone(),
            unshared_reason: findings.unshared_reason.clone(),
            available_bytes: crate::memory::available::available(),
        }
    }
}
