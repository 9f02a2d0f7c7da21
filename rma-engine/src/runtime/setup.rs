//! What a runtime found when it started.

#![forbid(unsafe_code)]

use super::parts::Runtime;
use crate::Rank;

/// Facts about the job and this rank's node, for diagnosis. The texts may change between releases.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// For each rank, the lowest rank that shares memory with it.
    pub hosts: Vec<Rank>,
    /// The cores that the ranks of this machine may use, all together.
    pub cores: usize,
    /// The plan by which the job reaches other hosts, and why it applies.
    pub route_reason: String,
    /// Each plan that would have come first, and why it does not apply.
    pub passed_over: Vec<String>,
    /// Why the ranks of this machine cannot share memory, if they cannot.
    pub unshared_reason: Option<String>,
    /// The bytes that allocations may still take on this machine.
    pub available_bytes: u64,
}

impl Runtime {
    /// Describes the job and this rank's node. Local.
    pub fn setup(&self) -> Setup {
        let node = self.node();
        let topology = &node.topology;
        let ranks = (0..topology.size() as u32).map(Rank);
        Setup {
            hosts: ranks.map(|rank| topology.leader(rank)).collect(),
            cores: node.machine.cores,
            route_reason: self.parts.operations.network.reason.clone(),
            passed_over: self.parts.operations.network.passed_over.clone(),
            unshared_reason: node.machine.unshared_reason.clone(),
            available_bytes: node.available(),
        }
    }
}
