//! Seeded runs of the real protocol on many ranks in one process, checked against promises 1 to 3.

mod cluster;
mod program;

use super::channel::simulated::Bug;
use super::link::Mark;
use super::wire::LONGEST;
use crate::{Op, Rank, Scale};
use cluster::{Cluster, WORDS};
use program::{Program, Shared};

/// Every rank makes `operations` operations on three random ranks, and ends with no fence.
fn run(cluster: &mut Cluster, operations: usize) -> Result<(), &'static str> {
    let (ranks, mut shared) = (cluster.origins.len(), Shared::default());
    let targets = || (0..3).map(|_| Rank(cluster.below(ranks) as u32)).collect();
    let region = ((WORDS - 2) / ranks).min(20_000);
    let mut programs: Vec<_> = (0..ranks)
        .map(|me| Program::new(me, region, targets(), operations))
        .collect();
    let (mut running, mut budget): (Vec<_>, _) =
        ((0..ranks).collect(), 0..1000 * ranks * operations);
    // In some runs the ranks outpace the network, and in others they do not.
    let pace = 1 + cluster.below(4);
    while !running.is_empty() {
        budget.next().ok_or("the protocol hangs")?;
        (0..cluster.below(pace + 1)).for_each(|_| cluster.step());
        let (index, pushed) = (cluster.below(running.len()), cluster.below(16 * ranks));
        cluster
            .origins
            .get_mut(pushed)
            .into_iter()
            .for_each(|origin| origin.push());
        if programs[running[index]].step(cluster, &mut shared)? {
            running.swap_remove(index);
        }
    }
    cluster.settle();
    programs
        .iter()
        .try_for_each(|program| program.check_memory(cluster, None))?;
    for rank in (0..ranks as u32).map(Rank) {
        let mut tickets = shared.tickets.remove(&rank).unwrap_or_default();
        tickets.sort_unstable();
        let totals = [tickets.len() as i64, shared.sums.remove(&rank).unwrap_or(0)];
        if !tickets.into_iter().eq(0..totals[0]) || cluster.words(rank, 0, 2) != totals {
            return Err("an update was lost or repeated");
        }
    }
    Ok(())
}

/// Odd seeds get so little credit that it runs out. Returns how often that happened.
fn run_small(seed: u64, bug: Option<Bug>) -> Result<usize, &'static str> {
    let mut cluster = Cluster::new(3, 2, seed, bug);
    for origin in cluster.origins.iter_mut().filter(|_| seed % 2 == 1) {
        origin.client.credit = Mark {
            messages: 4,
            bytes: 4096,
        };
    }
    run(&mut cluster, 150)?;
    Ok(cluster.origins.iter().map(|origin| origin.stalls).sum())
}

#[test]
fn random_operations_agree_with_a_sequential_model() {
    for seed in 0..40 {
        let stalls = run_small(seed, None).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
        assert!(
            seed % 2 == 0 || stalls != 0,
            "seed {seed} never ran out of credit"
        );
    }
}

#[test]
fn planted_ordering_bugs_are_caught() {
    for bug in [Bug::ArrivalOrder, Bug::EarlyPayload, Bug::EarlyConfirmation] {
        let fault = (0..40).find_map(|seed| run_small(seed, Some(bug)).err());
        assert!(
            fault.is_some_and(|fault| !fault.contains("hangs")),
            "{bug:?}: {fault:?}"
        );
    }
}

#[test]
fn a_thousand_ranks_agree_with_the_model_in_two_messages_an_operation() {
    let mut cluster = Cluster::new(32, 32, 7, None);
    run(&mut cluster, 20).unwrap();
    let messages = cluster.fabric.lock().messages;
    assert!(
        (1024 * 20..=2 * 1024 * 20).contains(&messages),
        "{messages}"
    );
}

#[test]
fn a_thousand_ranks_that_flood_a_stalled_server_queue_a_bounded_amount() {
    for (words, count) in [(4096, 10), (1, 300)] {
        let (mut cluster, mut ones) = (Cluster::new(32, 32, 7, None), vec![1; words]);
        let add = Op::Accumulate(Scale::I64(1));
        for origin in &mut cluster.origins {
            (0..count).for_each(|_| origin.transfer(add, &mut ones, Rank(1), 0, [words, words]));
            assert!(!origin.advance() && origin.stalls == 1);
        }
        while cluster
            .origins
            .iter_mut()
            .map(|origin| origin.advance())
            .filter(|done| !done)
            .count()
            != 0
        {
            cluster.settle();
        }
        cluster.settle();
        assert_eq!(cluster.words(Rank(1), 0, words), vec![1024 * count; words]);
        let [messages, bytes] = cluster.fabric.lock().most_queued;
        // Each origin may pass its credit by the message that uses it up.
        assert!(
            messages <= (1 << 14) + 1024 && bytes <= (256 << 20) + 1024 * LONGEST,
            "{messages} {bytes}"
        );
    }
}
