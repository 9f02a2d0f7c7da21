//! The cost of the safe API over raw MPI calls on the same window: one 8-byte operation and its flush.
//!
//! Run it on two ranks. Rank 0 alternates short runs of the two, so that both meet the same noise.

use mpi::ffi;
use mpi::traits::*;
use rma_window::{Assert, Flush, Hints, MemoryLayout, Passive, Result, Window, op};
use std::hint::black_box;
use std::time::{Duration, Instant};

const TIME_PER_ROW: Duration = Duration::from_secs(1);
const RUN_NANOSECONDS: f64 = 100e3;

/// Nanoseconds per call.
#[inline(never)]
fn time(calls: u32, operation: &mut impl FnMut()) -> f64 {
    let start = Instant::now();
    for _ in 0..calls {
        operation();
    }
    start.elapsed().as_nanos() as f64 / f64::from(calls)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn row(name: &str, mut raw: impl FnMut(), mut safe: impl FnMut()) {
    let typical = median((0..9).map(|_| time(20, &mut raw)));
    let calls = (RUN_NANOSECONDS / typical).max(10.0) as u32;
    let start = Instant::now();
    let mut runs = Vec::new();
    while start.elapsed() < TIME_PER_ROW {
        runs.push((time(calls, &mut raw), time(calls, &mut safe)));
        let safe_first = time(calls, &mut safe);
        runs.push((time(calls, &mut raw), safe_first));
    }
    let raw = median(runs.iter().map(|run| run.0));
    let safe = median(runs.iter().map(|run| run.1));
    let extra = median(runs.iter().map(|run| run.1 - run.0));
    let verdict = if extra <= (0.05 * raw).max(5.0) {
        "within"
    } else {
        "OVER"
    };
    let percent = 100.0 * extra / raw;
    println!(
        "{name:<24}{raw:>10.1}{safe:>10.1}{extra:>+10.1}{percent:>+9.1}%  {verdict} 5% or 5 ns"
    );
}

fn rows(flavor: &str, epoch: &Passive<i64>) {
    let window = epoch.as_raw();
    let long = i64::equivalent_datatype().as_raw();
    // Both forms read their target from memory, so that no check is optimised away.
    let place = (1, 0usize);
    let target = || *black_box(&place);
    let one = 1i64;
    let mut raw_result = 0i64;
    let mut result = 0i64;
    let from = (&raw const one).cast();
    let to = (&raw mut raw_result).cast();

    macro_rules! compare {
        ($name:literal, |$rank:ident, $at:ident| $raw:expr, |$batch:ident| $safe:expr) => {
            row(
                &format!("{flavor} {}", $name),
                // SAFETY: the epoch is open, the target exists, and the flush ends the buffers' use.
                || unsafe {
                    let ($rank, $at) = target();
                    $raw;
                    ffi::MPI_Win_flush($rank, window);
                },
                || {
                    let ($rank, $at) = target();
                    epoch.batch(Flush::Target($rank), |$batch| $safe).unwrap()
                },
            )
        };
    }
    compare!(
        "put",
        |rank, at| ffi::MPI_Put(from, 1, long, rank, at as _, 1, long, window),
        |batch| batch.put(&one, (rank, at))
    );
    compare!(
        "get",
        |rank, at| ffi::MPI_Get(to, 1, long, rank, at as _, 1, long, window),
        |batch| batch.get(&mut result, (rank, at))
    );
    assert_eq!((raw_result, result), (1, 1));
    compare!(
        "fetch-and-op",
        |rank, at| ffi::MPI_Fetch_and_op(from, to, long, rank, at as _, ffi::RSMPI_SUM, window),
        |batch| batch.fetch_and_op(&one, &mut result, (rank, at), op::Sum)
    );
    assert!(result > 1 && raw_result > result);
}

fn main() -> Result<()> {
    let universe = mpi::initialize().expect("MPI is not yet running");
    let world = universe.world();
    if world.size() != 2 {
        eprintln!("this benchmark needs two ranks: see the README for the command");
        return Ok(());
    }
    if world.rank() == 0 {
        println!(
            "{:<24}{:>10}{:>10}{:>10}",
            "median ns", "raw", "safe", "extra"
        );
    }
    let hints = Hints::default();
    let allocated = Window::allocate(&world, 1, MemoryLayout::System, &hints)?;
    let created = Window::create(&world, vec![0], &hints)?;
    for (flavor, mut window) in [("allocate", allocated), ("create", created)] {
        window.lock_all(Assert::NONE, |epoch| {
            if epoch.rank() == 0 {
                rows(flavor, epoch);
            }
            epoch.flush_collective()
        })?;
    }
    Ok(())
}
