//! What stands out in a profile, in plain words. `docs/tools.md` lists the thresholds.

use super::totals::{Sum, Totals, share};
use crate::text::{self, percent};
use rma_engine::profile_format::{Access, Profile, Rank};
use serde::Serialize;

/// A transfer of up to this many bytes is small.
const SMALL_BYTES: u64 = 256;
/// Small transfers are reported if they take this share of the time.
const SMALL_TRANSFERS_SHARE: f64 = 0.05;
/// If less than this share of the time is spent in ga-rs, communication does not limit the run.
const MINOR_SHARE: f64 = 0.1;
/// Waiting is uneven if two ranks' shares of time spent waiting differ by this much.
const UNEVEN_WAITING_GAP: f64 = 0.15;
/// Even waiting is reported if it takes this share of the time.
const EVEN_WAITING_SHARE: f64 = 0.25;
/// Uneven memory is reported only if the largest peak reaches this many bytes.
const NOTABLE_MEMORY_BYTES: u32 = 64 << 20;
/// Fewer calls than this show no pattern.
const FEW_CALLS: u128 = 100;

#[derive(Serialize)]
pub struct Finding {
    pub fact: String,
    pub advice: &'static str,
}

/// The rank with the least of `values`. Of equal values, the lowest rank is taken.
fn rank_of_least(values: &[f64]) -> usize {
    let ranks = 0..values.len();
    ranks
        .min_by(|&one, &other| values[one].total_cmp(&values[other]))
        .unwrap_or(0)
}

/// The rank with the greatest of `values`. Of equal values, the lowest rank is taken.
fn rank_of_greatest(values: &[f64]) -> usize {
    // `max_by` takes the last of equal values.
    let ranks = (0..values.len()).rev();
    ranks
        .max_by(|&one, &other| values[one].total_cmp(&values[other]))
        .unwrap_or(0)
}

/// A rank that has far more than an even share of something.
struct Outlier {
    rank: usize,
    /// As in "80% of the puts, where an even share is 25%".
    share_in_words: String,
}

/// `values` has one value for each rank, and `what` names their sum.
fn outlier(values: &[f64], what: &str) -> Option<Outlier> {
    let rank = rank_of_greatest(values);
    let even = 1.0 / values.len() as f64;
    let part = share(values[rank], values.iter().sum());
    // Four times an even share is out of reach in a small job, so halfway to everything counts too.
    let far_more = f64::min(4.0 * even, (1.0 + even) / 2.0);
    if values.len() <= 1 || part < far_more {
        return None;
    }
    let share_in_words = format!(
        "{} of {what}, where an even share is {}",
        percent(part),
        percent(even)
    );
    Some(Outlier {
        rank,
        share_in_words,
    })
}

fn time_in_library(totals: &Totals) -> Finding {
    let all = totals.operations.values().map(|sum| sum.seconds).sum();
    let longest = totals
        .operations
        .iter()
        .max_by(|(_, one), (_, other)| one.seconds.total_cmp(&other.seconds));
    let fact = match longest {
        None => "The program made no call that the profile counts.".into(),
        Some((name, sum)) => format!(
            "The ranks spend {} of their time in ga-rs. The largest part is {}, with {} of their time.",
            totals.of_the_time(all),
            name.replace(char::is_control, " "),
            totals.of_the_time(sum.seconds)
        ),
    };
    let advice = if share(all, totals.seconds) < MINOR_SHARE {
        "Communication is not what limits this run."
    } else {
        ""
    };
    Finding { fact, advice }
}

fn waiting(profile: &Profile, totals: &Totals) -> Option<Finding> {
    let part = |rank: &Rank| share(rank.waiting_seconds, rank.seconds);
    let parts: Vec<_> = profile.ranks.iter().map(part).collect();
    let least = rank_of_least(&parts);
    let most = rank_of_greatest(&parts);
    let all = profile.ranks.iter().map(|rank| rank.waiting_seconds).sum();
    if parts[most] - parts[least] >= UNEVEN_WAITING_GAP {
        Some(Finding {
            fact: format!(
                "Rank {most} waits for {} of its time, and rank {least} for only {}.",
                percent(parts[most]),
                percent(parts[least])
            ),
            advice: "The work is uneven: the ranks that wait least hold up the others. Spread their work, or check that their cores are not shared.",
        })
    } else if share(all, totals.seconds) >= EVEN_WAITING_SHARE {
        Some(Finding {
            fact: format!(
                "The ranks wait for {} of their time, all about equally.",
                totals.of_the_time(all)
            ),
            advice: "Synchronise less often, or give each rank more work by using fewer ranks.",
        })
    } else {
        None
    }
}

fn plural_name(access: Access) -> &'static str {
    match access {
        Access::Put => "the puts",
        Access::Get => "the gets",
        Access::Accumulate => "the accumulates",
        _ => "the read-modify-writes",
    }
}

fn advice_for_busy_target(access: Access) -> &'static str {
    match access {
        Access::Put => "Spread that array over more ranks.",
        Access::Get => {
            "Keep a local copy of what is read often, or spread that array over more ranks."
        }
        Access::Accumulate => {
            "Accumulates to the same cells take turns. Sum locally first, or spread that array over more ranks."
        }
        _ => {
            "This is usually a shared task counter. If rmw takes much time, take several tasks per call."
        }
    }
}

/// A rank that receives far more than an even share of one kind of access, by calls or else by bytes.
fn busy_target(totals: &Totals, access: Access) -> Option<Finding> {
    let received: Vec<Sum> = totals
        .received
        .iter()
        .map(|sums| sums[access as usize])
        .collect();
    if received.iter().map(|sum| sum.calls).sum::<u128>() < FEW_CALLS {
        return None;
    }
    let calls: Vec<_> = received.iter().map(|sum| sum.calls as f64).collect();
    let bytes: Vec<_> = received.iter().map(|sum| sum.bytes as f64).collect();
    let what = plural_name(access);
    let busiest = outlier(&calls, what).or_else(|| outlier(&bytes, &format!("{what} by bytes")))?;
    Some(Finding {
        fact: format!("Rank {} receives {}.", busiest.rank, busiest.share_in_words),
        advice: advice_for_busy_target(access),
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
    if all < FEW_CALLS || share(seconds, totals.seconds) < SMALL_TRANSFERS_SHARE {
        return None;
    }
    Some(Finding {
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
    let Outlier {
        rank,
        share_in_words,
    } = outlier(&peaks, "the global memory")?;
    if peaks[rank] < f64::from(NOTABLE_MEMORY_BYTES) {
        return None;
    }
    Some(Finding {
        fact: format!(
            "Rank {rank} holds {share_in_words}. Its peak is {}.",
            text::bytes(peaks[rank])
        ),
        advice: "Its host will be the first to run out of memory.",
    })
}

fn network(profile: &Profile, totals: &Totals) -> Option<Finding> {
    if totals.between_hosts.bytes == 0 {
        return None;
    }
    let between_hosts = totals.between_hosts.bytes as f64;
    let all = totals.traffic.bytes as f64;
    let fact = format!(
        "Of the {} moved, {} cross between hosts.",
        text::bytes(all),
        percent(between_hosts / all)
    );
    let advice = if profile.route == "rma" {
        "On the rma route they may wait for a target that computes. `ga-rs doctor` tells why that route was chosen."
    } else {
        ""
    };
    Some(Finding { fact, advice })
}

pub fn find(profile: &Profile, totals: &Totals) -> Vec<Finding> {
    let mut findings = vec![time_in_library(totals)];
    findings.extend(waiting(profile, totals));
    for access in [Access::Accumulate, Access::Put, Access::Get, Access::Rmw] {
        findings.extend(busy_target(totals, access));
    }
    findings.extend(small_transfers(totals));
    findings.extend(uneven_memory(profile));
    findings.extend(network(profile, totals));
    findings
}
