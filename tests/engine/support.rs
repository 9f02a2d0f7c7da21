//! Jobs, and safe forms of the engine's calls on memory that the tests never borrow.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use mpi::Threading;
use rma_engine::{Address, Allocation, Group, Op, Rank, Result, Rmw, Route, Runtime, Scale, Shape};

pub fn start_mpi() -> mpi::environment::Universe {
    let level = if rma_engine::wants_helper_thread() {
        Threading::Multiple
    } else {
        Threading::Serialized
    };
    mpi::initialize_with_threading(level).unwrap().0
}

/// The route that the job asks for between hosts.
pub fn far_route() -> Route {
    match std::env::var("GA_RS_ROUTE").as_deref() {
        Ok("rma") => Route::Rma,
        _ => Route::Served,
    }
}

/// Starts a runtime and calls `body`. First checks the route to every rank, because pretend hosts
/// are able to share memory, and must not do so.
pub fn with_runtime(body: impl FnOnce(&Runtime)) {
    let mpi = start_mpi();
    let runtime = Runtime::start(&mpi.world()).unwrap();
    let hosts = std::env::var("HARNESS_PLACEMENT").unwrap().into_bytes();
    let far = far_route();
    for &rank in runtime.world().ranks() {
        let near =
            hosts[0].is_ascii_digit() || hosts[rank.index()] == hosts[runtime.rank().index()];
        assert_eq!(
            runtime.route(rank),
            Ok(if near { Route::Shared } else { far })
        );
    }
    body(&runtime);
    runtime.shutdown().unwrap();
}

/// A place in global memory.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub runtime: &'a Runtime,
    pub rank: Rank,
    pub address: Address,
}

pub fn at(memory: &Allocation, member: usize, offset: usize) -> At<'_> {
    let group = memory.group();
    At {
        runtime: group.runtime(),
        rank: group.ranks()[member],
        address: memory.address(member) + offset,
    }
}

/// The member that follows the calling rank. The first member follows the last.
pub fn next(group: &Group) -> usize {
    (group.member() + 1) % group.size()
}

pub fn zeroed(group: &Group, bytes: usize) -> Allocation {
    let memory = group.allocate(bytes).unwrap();
    if bytes != 0 {
        // SAFETY: this rank's own slice, which nobody uses before the sync.
        unsafe { (memory.address(group.member()) as *mut u8).write_bytes(0, bytes) };
    }
    group.sync().unwrap();
    memory
}

impl At<'_> {
    pub fn write<T: Pod>(self, op: Op, data: &[T]) -> Result<()> {
        let data: &[u8] = cast_slice(data);
        // SAFETY: the call blocks, and only reads `data`.
        unsafe {
            self.runtime.transfer(
                op,
                data.as_ptr().cast_mut(),
                self.rank,
                self.address,
                Shape::bytes(data.len()),
                None,
            )
        }
    }

    pub fn put<T: Pod>(self, data: &[T]) {
        self.write(Op::Put, data).unwrap();
    }

    pub fn add(self, data: &[i64]) {
        self.write(Op::Accumulate(Scale::I64(1)), data).unwrap();
    }

    pub fn get<T: Pod>(self, count: usize) -> Vec<T> {
        let mut values = vec![T::zeroed(); count];
        let data: &mut [u8] = cast_slice_mut(&mut values);
        // SAFETY: the call blocks.
        unsafe {
            self.runtime.transfer(
                Op::Get,
                data.as_mut_ptr(),
                self.rank,
                self.address,
                Shape::bytes(data.len()),
                None,
            )
        }
        .unwrap();
        values
    }

    pub fn word(self) -> i64 {
        self.get(1)[0]
    }

    pub fn update<T: rma_engine::Integer>(self, update: Rmw<T>) -> T {
        // SAFETY: no test borrows global memory.
        unsafe {
            self.runtime
                .read_modify_write(update, self.rank, self.address)
        }
        .unwrap()
    }
}
