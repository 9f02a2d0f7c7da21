//! Transfers of more elements than a C `int` counts.

use crate::support::Ring;
use harness::{Job, on_ranks};
use rma_window::{Assert, Hints, Layout, Result, Window};

const BLOCK: usize = 720_000_001;
const LEN: usize = 3 * BLOCK;

/// The offsets and values of the bytes that the test checks. These marks are spread over the
/// buffer, and lie on both sides of every place where a transfer may be cut. Most pages stay
/// untouched.
fn marks() -> impl Iterator<Item = (usize, u8)> {
    let cuts = [BLOCK, 1 << 30, 2 * BLOCK, 1 << 31]
        .into_iter()
        .flat_map(|cut| [cut - 1, cut]);
    let places = (0..LEN).step_by(9_999_991).chain(cuts).chain([LEN - 1]);
    places.map(|at| (at, (at % 251) as u8 + 1))
}

fn there_and_back(ring: &Ring) -> Result<()> {
    let memory = vec![0u8; if ring.me == 1 { LEN + 1 } else { 0 }];
    let mut window = Window::create(&ring.world, memory, &Hints::default())?;
    let mut buffer = vec![0u8; if ring.me == 0 { LEN + 2 } else { 0 }];
    if ring.me == 0 {
        marks().for_each(|(at, mark)| buffer[at] = mark);
        window.lock_all(Assert::NONE, |epoch| epoch.put(&buffer[..LEN], (1, 1)))?;
        marks().for_each(|(at, _)| buffer[at] = 0);
    }
    let arrived =
        window.with_local(|mine| ring.me == 0 || marks().all(|(at, mark)| mine[at + 1] == mark))?;
    assert!(arrived);
    if ring.me == 0 {
        let spread = Layout::strided(3, BLOCK, BLOCK + 1)?;
        window.lock_all(Assert::NONE, |epoch| {
            let (buffer, _) = epoch.rget((&mut buffer, &spread), (1, 1))?.wait()?;
            assert!(marks().all(|(at, mark)| buffer[at + at / BLOCK] == mark));
            Ok(())
        })?;
    }
    window.free()
}

#[test]
fn more_than_two_gibibytes() {
    let memory = std::fs::read_to_string("/proc/meminfo").unwrap();
    let available = memory
        .split("MemAvailable:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next();
    if available.unwrap().parse::<usize>().unwrap() < 8 << 20 {
        return harness::skip("needs 8 GiB of free memory");
    }
    on_ranks([Job::ranks(2), Job::hosts("AB").with_tcp_windows()], || {
        let universe = mpi::initialize().unwrap();
        there_and_back(&Ring::new(universe.world())).unwrap();
    });
}
