//! Starting and stopping a runtime.

#![forbid(unsafe_code)]

use super::parts::{Parts, Runtime};
use crate::allocation::Allocator;
use crate::collective::{Collectives, Kind, Members};
use crate::heap::NodeMemory;
use crate::mpi::{Comm, FinalizeHook, fatal, report, report_as};
use crate::node::{Node, Topology};
use crate::operations::Operations;
use crate::settings::Settings;
use crate::sync::agreement::{Agree, Fault};
use crate::tools::{Observer, Operation};
use crate::transport::Network;
use crate::watchdog::{self, Awaited, Watch};
use crate::{Call, Error, Rank, Result};
use mpi::traits::Communicator;
use std::ffi::c_long;
use std::sync::Arc;

impl Runtime {
    /// Starts a runtime on the ranks of `comm`, which it does not use afterwards. Collective.
    ///
    /// It runs until [`shutdown`](Self::shutdown), or else until `MPI_Finalize`.
    #[track_caller]
    pub fn start(comm: &impl Communicator) -> Result<Runtime> {
        let _call = Call::enter("Runtime::start");
        let failed = |(rank, cause): Fault| Error::Start {
            rank: Rank(rank as u32),
            cause,
        };
        if !mpi::is_initialized() || mpi::is_finalized() {
            return Err(failed((
                0,
                "MPI is not running: call MPI_Init first".into(),
            )));
        }
        let given = Comm(comm.as_raw());
        report_as(given.rank());
        // Until the ranks have agreed on their settings, each watches by its own.
        let _early_watchdog = watchdog::start(Settings::local().unwrap_or_default().watchdog);
        let _watch = Watch::begin(Awaited::Start);
        let mut comm = given.duplicate();
        rma_window::raw::prevent_finalize_hang();
        let (parts, settings) = assemble(comm)
            .inspect_err(|_| comm.free())
            .map_err(failed)?;
        let parts = Arc::new(parts);
        let threads = [
            watchdog::start(settings.watchdog),
            parts.observer.as_deref().and_then(Observer::start_thread),
            parts.operations.network.start_thread(),
        ];
        let threads: Result<_, _> = threads.into_iter().flatten().collect();
        let runtime = Runtime { parts };
        match comm.agree(threads.map_err(|error| format!("cannot start a thread: {error}"))) {
            Ok(threads) => *runtime.parts.threads.lock() = threads,
            Err(fault) => return runtime.stop().and(Err(failed(fault))),
        }
        let at_finalize = runtime.clone();
        *runtime.parts.hook.lock() = Some(FinalizeHook::install(move || at_finalize.finalize()));
        Ok(runtime)
    }

    /// Completes all operations and lets go of MPI. Collective, and harmless to repeat.
    ///
    /// Another thread's operation either completes first or fails with [`Error::Stopped`]. Memory
    /// returns to the host once the last value that came from this runtime is dropped.
    #[track_caller]
    pub fn shutdown(&self) -> Result<()> {
        let _call = Call::enter("Runtime::shutdown");
        self.stop()?;
        let hook = self.parts.hook.lock().take();
        hook.into_iter().for_each(FinalizeHook::run_now);
        Ok(())
    }

    fn finalize(&self) {
        let _call = Call::enter_foreign("MPI_Finalize");
        if self.parts.hook.lock().take().is_some() && std::thread::panicking() {
            fatal("a panic reached MPI_Finalize, which the other ranks may never call");
        }
        self.stop()
            .unwrap_or_else(|error| fatal(format_args!("MPI_Finalize: {error}")));
    }

    fn stop(&self) -> Result<()> {
        let (parts, span) = (&*self.parts, self.span(Operation::Shutdown, 0, None));
        let (network, (world, context)) = (&parts.operations.network, &parts.world);
        let mut collective = match parts.collectives.begin(world, context, Kind::Shutdown) {
            Err(Error::Stopped) => return Ok(()),
            other => other?,
        };
        self.complete(|| network.stop_issuing());
        collective.any(false);
        drop(span);
        parts.collectives.close();
        parts.threads.lock().clear();
        let peak_bytes = parts.allocator.close();
        if let Some(profile) = parts
            .observer
            .as_ref()
            .and_then(|observer| observer.profile.as_ref())
        {
            profile.write(parts.comm, self.size(), network.route(), peak_bytes);
        }
        network.close();
        parts.comm.free();
        Ok(())
    }
}

fn assemble(mut comm: Comm) -> Result<(Parts, Settings), Fault> {
    check_representation(comm)?;
    let settings = Settings::agreed(comm)?;
    let memory = Arc::new(NodeMemory::new(Node::discover(
        comm,
        settings.domain_per_rank,
        settings.server_per_rank,
    )?));
    let network = Arc::new(Network::open(comm, &memory, &settings)?);
    let collectives = Arc::new(Collectives::new(comm, memory.clone(), network.clone()));
    let allocator = Allocator::new(memory.clone(), network.clone(), settings.check);
    let Node { rank, topology, .. } = &memory.node;
    if settings.verbose && *rank == Rank(0) {
        announce(topology, &network);
    }
    let world = Members::new(
        (0..topology.size() as u32).map(Rank).collect(),
        *rank,
        topology,
    );
    let operations = Operations {
        memory,
        network,
        table: allocator.table.clone(),
    };
    let observer = comm.agree(Observer::new(&settings, &operations));
    let parts = Parts {
        observer: observer.inspect_err(|_| operations.network.close())?,
        operations,
        allocator,
        collectives,
        world: (world.expect("every rank, once"), Arc::default()),
        comm,
        threads: Default::default(),
        hook: Default::default(),
    };
    Ok((parts, settings))
}

fn announce(topology: &Topology, network: &Network) {
    let ranks = (0..topology.size() as u32).map(Rank);
    let nodes = ranks.filter(|&rank| topology.leader(rank) == rank).count();
    report(format_args!(
        "version {}, ranks: {}, nodes: {nodes}, transport: {} ({})",
        env!("CARGO_PKG_VERSION"),
        topology.size(),
        network.route(),
        network.reason
    ));
    for row in &network.passed_over {
        report(format_args!("passed over {row}"));
    }
}

/// Ranks exchange raw bytes, so they must agree on byte order and sizes. Bytes read alike anywhere.
fn check_representation(comm: Comm) -> Result<(), Fault> {
    let [a, b, c, d] = u32::from_be_bytes(*b"ABCD").to_ne_bytes();
    let (pointer, long) = (size_of::<usize>() as u8, size_of::<c_long>() as u8);
    let all = comm.all_gather([a, b, c, d, pointer, long]);
    let describe = |[first, .., pointer, long]: [u8; 6]| {
        let order = if first == b'A' { "big" } else { "little" };
        format!("{order}-endian with {pointer}-byte pointers and {long}-byte longs")
    };
    all.iter()
        .position(|theirs| *theirs != all[0])
        .map_or(Ok(()), |rank| {
            let (theirs, first) = (describe(all[rank]), describe(all[0]));
            let cause =
                format!("rank {rank} is {theirs}, but rank 0 is {first}: run on hosts of one kind");
            Err((rank, cause))
        })
}
