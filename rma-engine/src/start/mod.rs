//! Starting and stopping a runtime.

mod handshake;
pub mod settings;
pub mod topology;

use crate::background::Background;
use crate::collective::{Book, Kind, Session};
use crate::comm::{Comm, call, constant};
use crate::group::Members;
use crate::kernel::Kernels;
use crate::memory::{available::available, directory::Directory};
use crate::network::{self, Network};
use crate::observe::{self, Observer, Operation};
use crate::runtime::{Core, Host};
use crate::setup::Findings;
use crate::{Error, Rank, Result, Route};
use bytemuck::{Pod, Zeroable};
use mpi::Threading;
use parking_lot::Mutex;
use settings::Settings;
use std::ffi::{c_int, c_long, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use topology::Topology;

/// A rank keeps at most this many freed bytes, and a host's ranks a sixteenth of its free memory.
const WARM_LIMIT: u64 = 256 << 20;

/// What must be undone at the end.
#[derive(Default)]
pub(crate) struct Lifetime {
    /// The key of the attribute on `MPI_COMM_SELF` through which `MPI_Finalize` stops the runtime.
    key: Option<c_int>,
    threads: Vec<Background>,
}

/// What each rank tells all the others.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Introduction {
    leader: u32,
    threads_allowed: u32,
}

/// A cause, and the first rank of a communicator that found it.
pub(crate) type Fault = (usize, String);

/// Collective: every rank gets the first fault, if there is one.
pub(crate) fn agree<T>(comm: Comm, outcome: Result<T, String>) -> Result<T, Fault> {
    let lengths = comm.all_gather(outcome.as_ref().err().map_or(0, |cause| cause.len() as u32));
    let Some(first) = lengths.iter().position(|&len| len != 0) else {
        return outcome.map_err(|cause| (comm.rank(), cause));
    };
    let mut cause = outcome.err().unwrap_or_default().into_bytes();
    cause.resize(lengths[first] as usize, 0);
    comm.broadcast(&mut cause, first);
    Err((first, String::from_utf8_lossy(&cause).into_owned()))
}

/// Ranks exchange raw bytes, so they must agree on byte order and sizes. Bytes read alike anywhere.
fn check_representation(comm: Comm) -> Result<(), Fault> {
    let [a, b, c, d] = u32::from_be_bytes(*b"ABCD").to_ne_bytes();
    let all = comm.all_gather([
        a,
        b,
        c,
        d,
        size_of::<usize>() as u8,
        size_of::<c_long>() as u8,
    ]);
    let describe = |[first, .., pointer, long]: [u8; 6]| {
        let order = if first == b'A' { "big" } else { "little" };
        format!("{order}-endian with {pointer}-byte pointers and {long}-byte longs")
    };
    match all.iter().position(|theirs| *theirs != all[0]) {
        None => Ok(()),
        Some(rank) => {
            let (theirs, first) = (describe(all[rank]), describe(all[0]));
            Err((
                rank,
                format!("rank {rank} is {theirs}, but rank 0 is {first}: run on hosts of one kind"),
            ))
        }
    }
}

pub(crate) fn start(given: Comm) -> Result<Arc<Core>> {
    if !mpi::is_initialized() || mpi::is_finalized() {
        return Err(Error::Start {
            rank: Rank(0),
            cause: "MPI is not running: call MPI_Init first".into(),
        });
    }
    let comm = given.duplicate();
    let failed = |(rank, cause): Fault| Error::Start {
        rank: Rank(rank as u32),
        cause,
    };
    let core = Arc::new(
        assemble(comm)
            .inspect_err(|_| comm.free())
            .map_err(failed)?,
    );
    let started = start_threads(&core).map_err(|error| format!("cannot start a thread: {error}"));
    if let Err(fault) = agree(comm, started) {
        stop(&core)?;
        return Err(failed(fault));
    }
    let (mut key, value) = (0, Arc::into_raw(core.clone()).cast_mut().cast());
    // SAFETY: the callback takes back the reference that `value` holds.
    unsafe {
        call!(MPI_Comm_create_keyval(
            Some(never_copy),
            Some(on_finalize),
            &mut key,
            std::ptr::null_mut()
        ));
        call!(MPI_Comm_set_attr(constant!(RSMPI_COMM_SELF), key, value));
    }
    core.lifetime.lock().key = Some(key);
    Ok(core)
}

fn start_threads(core: &Arc<Core>) -> std::io::Result<()> {
    let (host, mut threads) = (&core.host, observe::start_threads(core)?);
    let served = host.plan.is_some_and(|plan| plan.route == Route::Served);
    if served {
        threads.push(match host.topology.seat(host.rank) {
            0 => network::start_helper(core)?,
            _ => network::start_pusher(core)?,
        });
    }
    core.lifetime.lock().threads = threads;
    Ok(())
}

fn assemble(comm: Comm) -> Result<Core, Fault> {
    check_representation(comm)?;
    let settings = Settings::agreed(comm)?;
    let (rank, level) = (
        Rank(comm.rank() as u32),
        mpi::environment::threading_support(),
    );
    let observer = agree(comm, Observer::new(&settings, rank))?;
    let near = handshake::meet(comm);
    let control = agree(
        comm,
        near.control
            .map_err(|error| format!("cannot map memory: {error}")),
    )?;
    let unshared = agree(comm, near.obstacle.clone().map_or(Ok(()), Err)).err();
    if let Some((first, cause)) = &unshared
        && *first == rank.index()
    {
        eprintln!(
            "ga-rs: rank {rank}: ranks on this host cannot share memory ({cause}), so they use MPI, which is slower"
        );
    }
    let threads_allowed = u32::from(level == Threading::Multiple);
    let all = comm.all_gather(Introduction {
        leader: near.leader.0,
        threads_allowed,
    });
    let leaders: Vec<Rank> = all.iter().map(|one| Rank(one.leader)).collect();
    let topology = Topology::new(&leaders, rank, settings.domains() == "rank");

    let single_threaded = all.iter().position(|one| one.threads_allowed == 0);
    let (plan, route_reason) = topology
        .first_far_rank()
        .map(|far| network::choose(comm, far, &settings, single_threaded, unshared.is_some()))
        .transpose()?
        .unzip();
    let findings = Findings {
        cores: near.cores,
        route_reason: route_reason.unwrap_or("all ranks share memory".into()),
        unshared_reason: near.obstacle,
    };
    let world = Members::new((0..all.len() as u32).map(Rank).collect(), rank, &topology)
        .expect("every rank, once");
    let book = Book::new(
        topology.seats,
        WARM_LIMIT.min(available() / 16 / near.ranks as u64) as usize,
    );
    let (directory, kernels) = (Directory::new(), Kernels::best());
    let host = Host {
        rank,
        topology,
        control,
        directory,
        kernels,
        crowded: near.ranks > near.cores,
        plan,
    };
    Ok(Core {
        mpi: Mutex::new(plan.map(|plan| Network::new(comm.duplicate(), plan, &host))),
        host,
        observer,
        findings,
        world: Arc::new(world),
        comm,
        any_thread_may_call: level >= Threading::Serialized,
        running: true.into(),
        lifetime: Mutex::default(),
        book: Mutex::new(book),
        drops: Default::default(),
        far: Default::default(),
    })
}

pub(crate) fn shutdown(core: &Core) -> Result<()> {
    stop(core)?;
    let key = core.lifetime.lock().key.take();
    if let Some(mut key) = key {
        // SAFETY: the key is live, and MPI is too, or the callback would have taken the key.
        unsafe {
            call!(MPI_Comm_delete_attr(constant!(RSMPI_COMM_SELF), key));
            call!(MPI_Comm_free_keyval(&mut key));
        }
    }
    Ok(())
}

fn stop(core: &Core) -> Result<()> {
    let span = core.span(Operation::Shutdown, 0, None);
    let mut session = match Session::open(core, &core.world, Kind::Shutdown) {
        Err(Error::Stopped) => return Ok(()),
        other => other?,
    };
    core.publish();
    session.any(false);
    drop(span);
    core.lifetime.lock().threads.clear();
    if let Some(observer) = &core.observer {
        session.close_audit();
        if let Some(profile) = &observer.profile {
            profile.write(core, session.book.ledger.peak_bytes);
        }
    }
    let mut network = core.mpi.lock();
    core.running.store(false, Ordering::Release);
    if let Some(network) = network.take() {
        network.close(&core.host);
    }
    core.comm.free();
    Ok(())
}

/// `MPI_Finalize` deletes the attributes of `MPI_COMM_SELF` first, while MPI still works.
unsafe extern "C" fn on_finalize(
    _: mpi::ffi::MPI_Comm,
    _: c_int,
    value: *mut c_void,
    _: *mut c_void,
) -> c_int {
    // SAFETY: `start` stored this reference, and MPI hands it back once.
    let core = unsafe { Arc::from_raw(value.cast::<Core>()) };
    core.lifetime.lock().key = None;
    if std::thread::panicking() {
        crate::comm::fatal("a panic reached MPI_Finalize, which the other ranks may never call");
    }
    if let Err(error) = stop(&core) {
        crate::comm::fatal(format_args!("MPI_Finalize: {error}"));
    }
    0
}

/// `MPI_COMM_NULL_COPY_FN`, which is a macro. Open MPI does not take NULL for it.
unsafe extern "C" fn never_copy(
    _: mpi::ffi::MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a valid place.
    unsafe { copied.write(0) };
    0
}
