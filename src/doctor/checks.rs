//! A short test of each kind of operation, and of its latency.

use super::facts::routes;
use rma_engine::{Allocation, Op, Rank, Result, Rmw, Route, Runtime, Scale, Shape};
use serde::Serialize;
use std::time::{Duration, Instant};

// Each rank allocates cells of type `i64`: first `PATTERN_CELLS` for puts and gets, and then three
// counters. Only the counters of rank 0 are used in the check.

const CELL_BYTES: usize = size_of::<i64>();
/// These cells take 512 KiB, so that the check covers the path of large transfers too.
const PATTERN_CELLS: usize = 1 << 16;
/// The counter to which every rank accumulates.
const SUM: usize = PATTERN_CELLS;
/// The counter from which every rank takes a ticket, by fetch-and-add.
const TICKETS: usize = PATTERN_CELLS + 1;
/// The counter that every rank increments under a mutex.
const GUARDED: usize = PATTERN_CELLS + 2;
const COUNTERS: usize = 3;

const TIME_PER_FIGURE: Duration = Duration::from_millis(20);

/// The time that rank 0 takes to reach 8 bytes of `target`. The time of a put includes its fence.
#[derive(Serialize)]
pub struct Latency {
    pub target: usize,
    pub route: String,
    pub put_microseconds: f64,
    pub get_microseconds: f64,
    pub rmw_microseconds: f64,
}

struct Cells<'a> {
    runtime: &'a Runtime,
    memory: &'a Allocation,
}

impl Cells<'_> {
    fn transfer(&self, op: Op, local: &mut [i64], target: Rank, cell: usize) -> Result<()> {
        let remote = self.memory.address(target.index()) + CELL_BYTES * cell;
        let shape = Shape::bytes(size_of_val(local));
        // SAFETY: the shape is that of `local`, and no reference to the allocation exists.
        unsafe {
            self.runtime
                .transfer(op, local.as_mut_ptr().cast(), target, remote, shape, None)
        }
    }

    fn get(&self, target: Rank, cell: usize) -> Result<i64> {
        let mut value = [0];
        self.transfer(Op::Get, &mut value, target, cell)?;
        Ok(value[0])
    }

    fn take_ticket(&self, target: Rank) -> Result<i64> {
        let remote = self.memory.address(target.index()) + CELL_BYTES * TICKETS;
        // SAFETY: no reference to the allocation exists.
        unsafe {
            self.runtime
                .read_modify_write(Rmw::FetchAdd(1), target, remote)
        }
    }

    /// The values that are put into the pattern cells of `owner`. No two cells of the job are equal.
    fn pattern(&self, owner: Rank) -> Vec<i64> {
        let ranks = self.runtime.size() as i64;
        (0..PATTERN_CELLS as i64)
            .map(|cell| cell * ranks + owner.index() as i64)
            .collect()
    }

    fn holds_pattern(&self, owner: Rank) -> Result<bool> {
        let mut cells = vec![-1; PATTERN_CELLS];
        self.transfer(Op::Get, &mut cells, owner, 0)?;
        Ok(cells == self.pattern(owner))
    }

    /// Collective. Returns the operations that gave this rank a wrong result.
    fn verify(&self) -> Result<Vec<&'static str>> {
        let world = self.runtime.world();
        let me = self.runtime.rank();
        let first = Rank(0);
        let next = world.ranks()[(me.index() + 1) % world.size()];
        let mutexes = world.mutexes(1)?;
        self.transfer(Op::Put, &mut [0; COUNTERS], me, SUM)?;
        world.sync()?;

        self.transfer(Op::Put, &mut self.pattern(next), next, 0)?;
        let term = me.index() as i64 + 1;
        self.transfer(Op::Accumulate(Scale::I64(2)), &mut [term], first, SUM)?;
        let mut tickets = [self.take_ticket(first)?];
        mutexes.lock(first, 0)?;
        let incremented = self.get(first, GUARDED)? + 1;
        self.transfer(Op::Put, &mut [incremented], first, GUARDED)?;
        self.runtime.fence(first)?;
        mutexes.unlock(first, 0)?;
        world.sync()?;

        world.all_reduce(&mut tickets, i64::wrapping_add)?;
        let size = world.size() as i64;
        let mut wrong = Vec::new();
        if !self.holds_pattern(me)? {
            wrong.push("put");
        }
        if !self.holds_pattern(next)? {
            wrong.push("get");
        }
        // The ranks have added 2 * (1 + 2 + ... + size).
        if self.get(first, SUM)? != size * (size + 1) {
            wrong.push("accumulate");
        }
        // The tickets add up to 0 + 1 + ... + (size - 1).
        if tickets[0] != size * (size - 1) / 2 {
            wrong.push("fetch-and-add or reduction");
        }
        if self.get(first, GUARDED)? != size {
            wrong.push("mutex");
        }
        mutexes.free()?;
        Ok(wrong)
    }

    fn latency(&self, target: Rank, route: Route) -> Result<Latency> {
        let put = || {
            self.transfer(Op::Put, &mut [0], target, 0)?;
            self.runtime.fence(target)
        };
        Ok(Latency {
            target: target.index(),
            route: route.to_string(),
            put_microseconds: microseconds(&put)?,
            get_microseconds: microseconds(&|| self.get(target, 0).map(drop))?,
            rmw_microseconds: microseconds(&|| self.take_ticket(target).map(drop))?,
        })
    }
}

/// The time of one `operation`. It is a median over batches, so that a slow first contact or an
/// interruption does not count.
fn microseconds(operation: &dyn Fn() -> Result<()>) -> Result<f64> {
    const BATCH: u32 = 16;
    let start = Instant::now();
    let mut batches = Vec::new();
    while batches.len() < 3 || start.elapsed() < TIME_PER_FIGURE {
        let batch_start = Instant::now();
        for _ in 0..BATCH {
            operation()?;
        }
        batches.push(batch_start.elapsed());
    }
    batches.sort();
    Ok(batches[batches.len() / 2].as_secs_f64() * 1e6 / f64::from(BATCH))
}

struct Outcome {
    wrong_operations: Vec<&'static str>,
    latencies: Vec<Latency>,
}

fn verify_and_time(runtime: &Runtime) -> Result<Outcome> {
    let bytes = CELL_BYTES * (PATTERN_CELLS + COUNTERS);
    let memory = runtime.world().allocate(bytes)?;
    let cells = Cells {
        runtime,
        memory: &memory,
    };
    let wrong_operations = cells.verify()?;
    let mut latencies = Vec::new();
    if runtime.rank() == Rank(0) {
        let other_ranks = || routes(runtime).skip(1);
        let on_this_node = other_ranks().find(|&(_, route)| route == Route::Shared);
        let on_another_node = other_ranks().find(|&(_, route)| route != Route::Shared);
        for (target, route) in [on_this_node, on_another_node].into_iter().flatten() {
            latencies.push(cells.latency(target, route)?);
        }
    }
    memory.free()?;
    Ok(Outcome {
        wrong_operations,
        latencies,
    })
}

/// Collective. Rank 0 gets its latencies to a rank of its own node and to a rank of another node,
/// where such ranks exist. The other ranks get an empty list.
pub fn run(runtime: &Runtime) -> crate::Result<Vec<Latency>> {
    let outcome =
        verify_and_time(runtime).map_err(|error| format!("the check could not run: {error}"))?;
    if !outcome.wrong_operations.is_empty() {
        return Err(format!(
            "wrong results from {}: do not run jobs like this. Try another GA_RS_ROUTE or another MPI, and report it",
            outcome.wrong_operations.join(", ")
        ));
    }
    Ok(outcome.latencies)
}
