//! What stands out in a profile, in plain words. `docs/tools.md` lists the thresholds.

use super::totals::{Sum, Totals, share};
use crate::text::{self, percent};
use rma_engine::profile_format::{Access, Profile, Rank};
use serde::Serialize;

const SMALL_BYTES: u64 = 256;
/// Fewer calls than this show no pattern.
const FEW_CALLS: u128 = 100;

#[derive(Serialize)]
pub struct Finding {
    pub fact: String,
    pub advice: &'static str,
}

/// The positions of the least and the greatest of some values.
fn extremes(values: &[f64]) -> (usize, usize) {
    let order = |&one: &usize, &other: &usize| values[one].total_cmp(&values[other]);
    let places = 0..values.len();
    (
        places.clone().min_by(order).unwrap_or(0),
        places.rev().max_by(order).unwrap_or(0),
    )
}

/// The rank that has far more than an even share of `values`, and its share in words.
fn outlier(values: &[f64], what: &str) -> Option<(usize, String)> {
    let (rank, even) = (extremes(values).1, 1.0 / values.len() as f64);
    let part = share(values[rank], values.iter().sum());
    let stands_out = values.len() > 1 && part >= f64::min(4.0 * even, (1.0 + even) / 2.0);
    stands_out.then(|| {
        (
            rank,
            format!(
                "{} of {what}, where an even share is {}",
                percent(part),
                percent(even)
            ),
        )
    })
}

fn time_in_library(totals: &Totals) -> Finding {
    let all = totals.operations.values().map(|sum| sum.seconds).sum();
    let longest = totals
        .operations
        .iter()
        .max_by(|one, other| one.1.seconds.total_cmp(&other.1.seconds));
    let fact = match longest {
        None => "The program made no call that the profile counts.".into(),
        Some((name, sum)) => format!(
            "The ranks spend {} of their time in ga-rs. The largest part is {}, with {} of their time.",
            totals.of_the_time(all),
            name.replace(char::is_control, " "),
            totals.of_the_time(sum.seconds)
        ),
    };
    let advice = match share(all, totals.seconds) {
        ..0.1 => "Communication is not what limits this run.",
        _ => "",
    };
    Finding { fact, advice }
}

fn waiting(profile: &Profile, totals: &Totals) -> Option<Finding> {
    let part = |rank: &Rank| share(rank.waiting_seconds, rank.seconds);
    let parts: Vec<_> = profile.ranks.iter().map(part).collect();
    let (least, most) = extremes(&parts);
    let all = profile.ranks.iter().map(|rank| rank.waiting_seconds).sum();
    if parts[most] - parts[least] >= 0.15 {
        Some(Finding {
            fact: format!(
                "Rank {most} waits for {} of its time, and rank {least} for only {}.",
                percent(parts[most]),
                percent(parts[least])
            ),
            advice: "The work is uneven: the ranks that wait least hold up the others. Spread their work, or check that their cores are not shared.",
        })
    } else {
        (share(all, totals.seconds) >= 0.25).then(|| Finding {
            fact: format!(
                "The ranks wait for {} of their time, all about equally.",
                totals.of_the_time(all)
            ),
            advice: "Synchronise less often, or give each rank more work by using fewer ranks.",
        })
    }
}

fn hot_target(totals: &Totals, access: Access) -> Option<Finding> {
    let spread = "Spread that array over more ranks.";
    let (calls, advice) = match access {
        Access::Put => ("the puts", spread),
        Access::Get => (
            "the gets",
            "Keep a local copy of what is read often, or spread that array over more ranks.",
        ),
        Access::Accumulate => (
            "the accumulates",
            "Accumulates to the same cells take turns. Sum locally first, or spread that array over more ranks.",
        ),
        _ => (
            "the read-modify-writes",
            "This is usually a shared task counter. If rmw takes much time, take several tasks per call.",
        ),
    };
    let sums = totals.received.iter().map(|sums| sums[access as usize]);
    if sums.clone().map(|sum| sum.calls).sum::<u128>() < FEW_CALLS {
        return None;
    }
    let by = |measure: fn(Sum) -> u128, what: &str| {
        outlier(
            &sums
                .clone()
                .map(|sum| measure(sum) as f64)
                .collect::<Vec<_>>(),
            what,
        )
    };
    let (rank, part) =
        by(|sum| sum.calls, calls).or_else(|| by(|sum| sum.bytes, &format!("{calls} by bytes")))?;
    Some(Finding {
        fact: format!("Rank {rank} receives {part}."),
        advice,
    })
}

fn small_transfers(totals: &Totals) -> Option<Finding> {
    let all: u128 = totals.sizes.values().flatten().map(|sum| sum.calls).sum();
    let small = totals
        .sizes
        .range(..=SMALL_BYTES)
        .flat_map(|(_, sums)| sums);
    let part = share(small.clone().map(|sum| sum.calls as f64).sum(), all as f64);
    let seconds = small.map(|sum| sum.seconds).sum();
    (all >= FEW_CALLS && share(seconds, totals.seconds) >= 0.05).then(|| Finding {
        fact: format!(
            "Transfers of up to {SMALL_BYTES} bytes are {} of all transfers, and take {} of the time.",
            percent(part),
            totals.of_the_time(seconds)
        ),
        advice: "Move whole patches, or use gather and scatter.",
    })
}

fn uneven_memory(profile: &Profile) -> Option<Finding> {
    let peaks: Vec<_> = profile
        .ranks
        .iter()
        .map(|rank| rank.peak_global_bytes as f64)
        .collect();
    let (rank, part) = outlier(&peaks, "the global memory")?;
    (peaks[rank] >= f64::from(64 << 20)).then(|| Finding {
        fact: format!(
            "Rank {rank} holds {part}. Its peak is {}.",
            text::bytes(peaks[rank])
        ),
        advice: "Its host will be the first to run out of memory.",
    })
}

fn network(profile: &Profile, totals: &Totals) -> Option<Finding> {
    let (far, all) = (
        totals.between_hosts.bytes as f64,
        totals.traffic.bytes as f64,
    );
    (far > 0.0).then(|| Finding {
        fact: format!("Of the {} moved, {} cross between hosts.", text::bytes(all), percent(far / all)),
        advice: match profile.route.as_str() {
            "rma" => "On the rma route they may wait for a target that computes. `ga-rs doctor` tells why that route was chosen.",
            _ => "",
        },
    })
}

pub fn find(profile: &Profile, totals: &Totals) -> Vec<Finding> {
    let mut findings = vec![time_in_library(totals)];
    findings.extend(waiting(profile, totals));
    let accesses = [Access::Accumulate, Access::Put, Access::Get, Access::Rmw];
    findings.extend(
        accesses
            .into_iter()
            .filter_map(|access| hot_target(totals, access)),
    );
    findings.extend(small_transfers(totals));
    findings.extend(uneven_memory(profile));
    findings.extend(network(profile, totals));
    findings
}
