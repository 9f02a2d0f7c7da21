//! Seeded runs of the real protocol on many ranks in one process, checked against promises 1 to 3.

mod card;
mod channel;
mod cluster;
mod program;

use super::am::{LONGEST, Mark};
use crate::{Op, Rank, Scale};
use channel::Bug;
use cluster::{Cluster, Layout, WINDOW, WORDS};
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

/// Odd seeds get so little credit that it runs out. Half of the seeds have two servers on a node.
fn run_small(seed: u64, rdma: bool, bug: Option<Bug>) -> Result<Cluster, &'static str> {
    let little = Mark {
        messages: 4,
        bytes: 4096,
    };
    let layout = Layout {
        nodes: 3,
        node_size: 2,
        two_servers: seed % 4 >= 2,
        rdma,
        credit: (seed % 2 == 1).then_some(little),
    };
    let mut cluster = Cluster::new(layout, seed, bug);
    run(&mut cluster, 150).map(|()| cluster)
}

fn a_thousand_ranks() -> Cluster {
    let layout = Layout {
        nodes: 32,
        node_size: 32,
        ..Layout::default()
    };
    Cluster::new(layout, 7, None)
}

#[test]
fn random_operations_agree_with_a_sequential_model() {
    for seed in 0..40 {
        let cluster =
            run_small(seed, false, None).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
        let stalled = cluster.origins.iter().any(|origin| origin.stalls != 0);
        assert!(
            seed % 2 == 0 || stalled,
            "seed {seed} never ran out of credit"
        );
    }
}

#[test]
fn the_direct_path_agrees_with_the_model_and_registers_little_at_a_time() {
    for seed in 0..40 {
        let mut cluster =
            run_small(seed, true, None).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
        for origin in &mut cluster.origins {
            origin.client.remove_window(WINDOW);
        }
        let card = &cluster.fabric.lock().card;
        assert!(card.gets != 0 && card.puts != 0, "seed {seed} used no RDMA");
        assert!(card.largest_registration <= 8 << 20);
        assert!(
            card.registered.is_empty(),
            "a closed window is still registered"
        );
    }
}

#[test]
fn planted_ordering_bugs_are_caught() {
    for (bug, rdma) in [
        (Bug::ArrivalOrder, false),
        (Bug::EarlyPayload, false),
        (Bug::EarlyConfirmation, false),
        (Bug::EarlyFlush, true),
    ] {
        let fault = (0..40).find_map(|seed| run_small(seed, rdma, Some(bug)).err());
        assert!(
            fault.is_some_and(|fault| !fault.contains("hangs")),
            "{bug:?}: {fault:?}"
        );
    }
}

#[test]
fn a_thousand_ranks_agree_with_the_model_in_two_messages_an_operation() {
    let mut cluster = a_thousand_ranks();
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
        let (mut cluster, mut ones) = (a_thousand_ranks(), vec![1; words]);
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
