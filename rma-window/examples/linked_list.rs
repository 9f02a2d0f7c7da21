//! A distributed linked list in a dynamic window. Every rank appends nodes from its own memory.
//!
//! To append, a rank swaps a link to its node into the list's tail, and writes that link into the
//! node that was the tail. No rank waits for another.

use mpi::traits::*;
use mpi::{Address, Rank};
use rma_window::{Assert, Flush, Hints, Result, Target, Window, op};

const NODES_PER_RANK: u64 = 5;
/// The link of the last node.
const END: u64 = 0;

/// A rank and an address in one word, so that one atomic operation swaps both.
fn link(rank: Rank, address: Address) -> u64 {
    assert!(rank < 1 << 12 && (1..1 << 52).contains(&address));
    (rank as u64) << 52 | address as u64
}

/// Word `index` of the node behind `link`. A node is its next link and its value.
///
/// # Safety
///
/// The node is attached until the operation is complete, and `index` is 0 or 1.
unsafe fn word(link: u64, index: u64) -> Target<'static> {
    let address = (link & ((1 << 52) - 1)) + 8 * index;
    // SAFETY: the caller's contract.
    unsafe { Target::address((link >> 52) as Rank, address as Address) }
}

pub(crate) fn main() -> Result<()> {
    let universe = mpi::initialize().expect("MPI is not yet running");
    let world = universe.world();
    let rank = world.rank();
    let mut window = Window::<u64>::dynamic(&world, &Hints::default())?;

    // The head is a node on rank 0, whose value is the link to the tail.
    let mut head = END;
    if rank == 0 {
        let node = window.attach(vec![END, END])?;
        head = link(0, node.address());
        node.memory().store(1, head)?;
    }
    world.process_at_rank(0).broadcast_into(&mut head);

    // SAFETY: every link is to a node, and nodes stay attached until the window is freed.
    let word = |link, index| unsafe { word(link, index) };
    let values = window.lock_all(Assert::NONE, |epoch| {
        epoch.flush_collective()?;
        for number in 0..NODES_PER_RANK {
            let node = epoch.attach(vec![END, 100 * rank as u64 + number])?;
            epoch.sync()?;
            let new = link(rank, node.address());
            let mut tail = END;
            epoch.batch(Flush::All, |batch| {
                batch.fetch_and_op(&new, &mut tail, word(head, 1), op::Replace)
            })?;
            epoch.batch(Flush::All, |batch| batch.put(&new, word(tail, 0)))?;
        }
        epoch.flush_collective()?;

        let mut values = Vec::new();
        let mut next = head;
        while next != END {
            let mut node = [0; 2];
            epoch.batch(Flush::LocalAll, |batch| batch.get(&mut node, word(next, 0)))?;
            next = node[0];
            values.push(node[1]);
        }
        Ok(values.split_off(1))
    })?;

    // Every rank's nodes are there, in the order that it added them.
    assert_eq!(values.len() as u64, NODES_PER_RANK * world.size() as u64);
    for owner in 0..world.size() as u64 {
        let numbers = values.iter().filter(|value| *value / 100 == owner);
        assert!(numbers.map(|value| value % 100).eq(0..NODES_PER_RANK));
    }
    println!("rank {rank} walked {} nodes: {values:?}", values.len());
    window.free()
}
