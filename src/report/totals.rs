//! A profile, summed over its ranks.

use crate::text::{self, RanksWith};
use rma_engine::profile_format::{Access, Profile};
use serde::Serialize;
use std::collections::BTreeMap;

/// The operations that move a caller's data.
pub const TRANSFERS: [&str; 3] = ["put", "get", "accumulate"];

/// The number of variants of [`Access`], of which `Other` is the last.
const ACCESS_KINDS: usize = Access::Other as usize + 1;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Sum {
    pub calls: u128,
    pub bytes: u128,
    pub seconds: f64,
}

impl Sum {
    pub fn add(&mut self, calls: u64, bytes: u64, seconds: f64) {
        self.calls += u128::from(calls);
        self.bytes += u128::from(bytes);
        self.seconds += seconds;
    }
}

/// One sum for each of [`TRANSFERS`].
pub type SumPerTransfer = [Sum; TRANSFERS.len()];
/// One sum for each [`Access`], at the index `access as usize`.
pub type SumPerAccess = [Sum; ACCESS_KINDS];

pub struct Totals<'a> {
    /// The run times of all ranks, added up.
    pub seconds: f64,
    /// The name of each host, with its ranks.
    pub hosts: Vec<RanksWith<&'a str>>,
    pub operations: BTreeMap<&'a str, Sum>,
    /// The transfers of each size class. The key is the class's `size_up_to`.
    pub sizes: BTreeMap<u64, SumPerTransfer>,
    /// For each rank, the accesses to that rank's memory.
    pub received: Vec<SumPerAccess>,
    /// All accesses.
    pub traffic: Sum,
    /// The accesses whose origin and target are on different hosts.
    pub between_hosts: Sum,
}

/// `part / whole`, or 0 if `whole` is 0.
pub fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl Totals<'_> {
    pub fn of(profile: &Profile) -> Totals<'_> {
        let ranks = &profile.ranks;
        let mut totals = Totals {
            seconds: ranks.iter().map(|rank| rank.seconds).sum(),
            hosts: text::group_ranks(ranks.iter().map(|rank| rank.host.as_str()).enumerate()),
            operations: BTreeMap::new(),
            sizes: BTreeMap::new(),
            received: vec![Default::default(); ranks.len()],
            traffic: Sum::default(),
            between_hosts: Sum::default(),
        };
        for rank in ranks {
            for class in &rank.operations {
                let add = |sum: &mut Sum| sum.add(class.calls, class.bytes, class.seconds);
                add(totals.operations.entry(&class.operation).or_default());
                if let Some(kind) = TRANSFERS.iter().position(|&name| name == class.operation) {
                    add(&mut totals.sizes.entry(class.size_up_to).or_default()[kind]);
                }
            }
            for traffic in &rank.traffic {
                let add = |sum: &mut Sum| sum.add(traffic.calls, traffic.bytes, 0.0);
                add(&mut totals.received[traffic.target][traffic.operation as usize]);
                add(&mut totals.traffic);
                if ranks[traffic.target].host != rank.host {
                    add(&mut totals.between_hosts);
                }
            }
        }
        totals
    }

    /// As a percentage of the time of all ranks.
    pub fn of_the_time(&self, seconds: f64) -> String {
        text::percent(share(seconds, self.seconds))
    }
}
