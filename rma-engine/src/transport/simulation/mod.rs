//! Seeded runs of the real protocol on many ranks in one process, checked against the promises of
//! order, completion and atomicity in `docs/architecture.md`.

mod card;
mod channel;
mod cluster;
mod origin;
mod program;

use super::am::{LONGEST, Mark};
use crate::{Op, Rank, Scale};
use channel::{Backlog, Bug};
use cluster::{Cluster, Layout};
use origin::{Rows, WINDOW, WORDS};
use program::{COUNTER_WORD, Program, SHARED_WORDS, SUM_WORD, Shared};

/// Every rank makes `operations` operations on three random ranks, and ends with no fence.
fn run(cluster: &mut Cluster, operations: usize) -> Result<(), &'static str> {
    let ranks = cluster.origins.len();
    let mut shared = Shared::default();
    let targets = || (0..3).map(|_| Rank(cluster.below(ranks) as u32)).collect();
    let area_words = ((WORDS - SHARED_WORDS) / ranks).min(20_000);
    let mut programs: Vec<_> = (0..ranks)
        .map(|me| Program::new(me, area_words, targets(), operations))
        .collect();
    let mut running: Vec<_> = (0..ranks).collect();
    let mut rounds_left = 1000 * ranks * operations;
    // In some runs the ranks outpace the network, and in others they do not.
    let most_network_steps = 1 + cluster.below(4);
    while !running.is_empty() {
        rounds_left = rounds_left.checked_sub(1).ok_or("the protocol hangs")?;
        for _ in 0..cluster.below(most_network_steps + 1) {
            cluster.step();
        }
        let index = cluster.below(running.len());
        // In one round of 16, the engine's thread of some rank moves that rank's operations on.
        let pushed = cluster.below(16 * ranks);
        if let Some(origin) = cluster.origins.get_mut(pushed) {
            origin.push();
        }
        let has_ended = programs[running[index]].step(cluster, &mut shared)?;
        if has_ended {
            running.swap_remove(index);
        }
    }
    cluster.settle();
    for program in &programs {
        program.check_memory(cluster, None)?;
    }
    check_shared_words(cluster, shared)
}

/// Each fetch-and-add must have got a ticket of its own, and each sum must hold all that was added.
fn check_shared_words(cluster: &Cluster, mut shared: Shared) -> Result<(), &'static str> {
    for rank in (0..cluster.origins.len() as u32).map(Rank) {
        let mut tickets = shared.tickets.remove(&rank).unwrap_or_default();
        tickets.sort_unstable();
        let count = tickets.len() as i64;
        let sum = shared.sums.remove(&rank).unwrap_or(0);
        let words = cluster.words(rank, 0, SHARED_WORDS);
        if !tickets.into_iter().eq(0..count)
            || words[COUNTER_WORD] != count
            || words[SUM_WORD] != sum
        {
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
        let mut cluster = a_thousand_ranks();
        let mut ones = vec![1; words];
        let add = Op::Accumulate(Scale::I64(1));
        for origin in &mut cluster.origins {
            for _ in 0..count {
                origin.transfer(add, &mut ones, Rank(1), 0, Rows::dense(words));
            }
            assert!(!origin.advance() && origin.stalls == 1);
        }
        let mut all_complete = false;
        while !all_complete {
            all_complete = true;
            for origin in &mut cluster.origins {
                all_complete &= origin.advance();
            }
            cluster.settle();
        }
        assert_eq!(cluster.words(Rank(1), 0, words), vec![1024 * count; words]);
        let Backlog { messages, bytes } = cluster.fabric.lock().most_queued;
        // Each origin may pass its credit by the message that uses it up.
        assert!(
            messages <= (1 << 14) + 1024 && bytes <= (256 << 20) + 1024 * LONGEST,
            "{messages} {bytes}"
        );
    }
}
