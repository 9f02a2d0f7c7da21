//! A profile, summed over its ranks.

use crate::text;
use rma_engine::profile_format::Profile;
use serde::Serialize;
use std::collections::BTreeMap;

/// The operations that move a caller's data.
pub const TRANSFERS: [&str; 3] = ["put", "get", "accumulate"];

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

pub struct Totals<'a> {
    /// The run times of all ranks, added up.
    pub seconds: f64,
    pub hosts: Vec<(&'a str, Vec<usize>)>,
    pub operations: BTreeMap<&'a str, Sum>,
    /// By `size_up_to`, for each of [`TRANSFERS`].
    pub sizes: BTreeMap<u64, [Sum; 3]>,
    /// By target, for each [`Access`](rma_engine::profile_format::Access).
    pub received: Vec<[Sum; 5]>,
    pub traffic: Sum,
    pub between_hosts: Sum,
}

/// `part / whole`, or 0 of nothing.
pub fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl Totals<'_> {
    pub fn of(profile: &Profile) -> Totals<'_> {
        let ranks = &profile.ranks;
        let mut totals = Totals {
            seconds: ranks.iter().map(|rank| rank.seconds).sum(),
            hosts: text::ranks_by(ranks.iter().map(|rank| rank.host.as_str()).enumerate()),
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
