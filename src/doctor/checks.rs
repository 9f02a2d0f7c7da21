//! A short test of each kind of operation, and of its latency.

use super::facts::routes;
use rma_engine::{Allocation, Op, Rank, Result, Rmw, Route, Runtime, Scale, Shape};
use serde::Serialize;
use std::time::{Duration, Instant};

/// 512 KiB, so that transfers take the path of large ones too.
const CELLS: usize = 1 << 16;
/// The places of the cells that follow those, on rank 0.
const SUM: usize = CELLS;
const TICKETS: usize = CELLS + 1;
const GUARDED: usize = CELLS + 2;
const TIME_PER_FIGURE: Duration = Duration::from_millis(20);

/// From rank 0, in microseconds for 8 bytes. A put includes its fence.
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
        let (remote, shape) = (
            self.memory.address(target.index()) + 8 * cell,
            Shape::bytes(size_of_val(local)),
        );
        // SAFETY: the shape is that of `local`, and no reference to the allocation exists.
        unsafe {
            self.runtime
                .transfer(op, local.as_mut_ptr().cast(), target, remote, shape, None)
        }
    }

    fn get(&self, target: Rank, cell: usize) -> Result<i64> {
        let mut value = [0];
        self.transfer(Op::Get, &mut value, target, cell)
            .map(|()| value[0])
    }

    fn take_ticket(&self, target: Rank) -> Result<i64> {
        let remote = self.memory.address(target.index()) + 8 * TICKETS;
        // SAFETY: no reference to the allocation exists.
        unsafe {
            self.runtime
                .read_modify_write(Rmw::FetchAdd(1), target, remote)
        }
    }

    /// Collective. Returns the operations that gave this rank a wrong result.
    fn verify(&self) -> Result<Vec<&'static str>> {
        let (world, me, first) = (self.runtime.world(), self.runtime.rank(), Rank(0));
        let size = world.size() as i64;
        let next = world.ranks()[(me.index() + 1) % world.size()];
        let pattern = |owner: Rank| {
            (0..CELLS as i64)
                .map(|cell| cell * size + owner.index() as i64)
                .collect::<Vec<_>>()
        };
        let mutexes = world.mutexes(1)?;
        self.transfer(Op::Put, &mut [0; 3], me, SUM)?;
        world.sync()?;

        self.transfer(Op::Put, &mut pattern(next), next, 0)?;
        self.transfer(
            Op::Accumulate(Scale::I64(2)),
            &mut [me.index() as i64 + 1],
            first,
            SUM,
        )?;
        let mut tickets = [self.take_ticket(first)?];
        mutexes.lock(first, 0)?;
        self.transfer(
            Op::Put,
            &mut [self.get(first, GUARDED)? + 1],
            first,
            GUARDED,
        )?;
        self.runtime.fence(first)?;
        mutexes.unlock(first, 0)?;
        world.sync()?;

        let holds_pattern = |owner| {
            let mut cells = vec![-1; CELLS];
            self.transfer(Op::Get, &mut cells, owner, 0)
                .map(|()| cells == pattern(owner))
        };
        world.all_reduce(&mut tickets, i64::wrapping_add)?;
        let verdicts = [
            ("put", holds_pattern(me)?),
            ("get", holds_pattern(next)?),
            ("accumulate", self.get(first, SUM)? == size * (size + 1)),
            (
                "fetch-and-add or reduction",
                tickets[0] == size * (size - 1) / 2,
            ),
            ("mutex", self.get(first, GUARDED)? == size),
        ];
        mutexes.free()?;
        Ok(verdicts
            .into_iter()
            .filter(|(_, right)| !right)
            .map(|(name, _)| name)
            .collect())
    }

    fn latency(&self, target: Rank, route: Route) -> Result<Latency> {
        let put = || {
            self.transfer(Op::Put, &mut [0], target, 0)
                .and_then(|()| self.runtime.fence(target))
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

/// The median over batches, which passes over the first contact and over interruptions.
fn microseconds(operation: &dyn Fn() -> Result<()>) -> Result<f64> {
    const BATCH: u32 = 16;
    let (start, mut batches) = (Instant::now(), Vec::new());
    while batches.len() < 3 || start.elapsed() < TIME_PER_FIGURE {
        let start = Instant::now();
        (0..BATCH).try_for_each(|_| operation())?;
        batches.push(start.elapsed());
    }
    batches.sort();
    Ok(batches[batches.len() / 2].as_secs_f64() * 1e6 / f64::from(BATCH))
}

fn verify_and_time(runtime: &Runtime) -> Result<(Vec<&'static str>, Vec<Latency>)> {
    let memory = runtime.world().allocate(8 * (GUARDED + 1))?;
    let cells = Cells {
        runtime,
        memory: &memory,
    };
    let (wrong, mut latencies) = (cells.verify()?, Vec::new());
    if runtime.rank() == Rank(0) {
        for near in [true, false] {
            let mut others = routes(runtime).skip(1);
            if let Some((target, route)) =
                others.find(|&(_, route)| (route == Route::Shared) == near)
            {
                latencies.push(cells.latency(target, route)?);
            }
        }
    }
    memory.free()?;
    Ok((wrong, latencies))
}

/// Collective. Rank 0 gets its latency to a rank of its own host and to one of another.
pub fn run(runtime: &Runtime) -> crate::Result<Vec<Latency>> {
    match verify_and_time(runtime) {
        Ok((wrong, latencies)) if wrong.is_empty() => Ok(latencies),
        Ok((wrong, _)) => Err(format!(
            "wrong results from {}: do not run jobs like this. Try another GA_RS_ROUTE or another MPI, and report it",
            wrong.join(", ")
        )),
        Err(error) => Err(format!("the check could not run: {error}")),
    }
}
