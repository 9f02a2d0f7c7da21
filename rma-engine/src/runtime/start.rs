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
use bytemuck::{Pod, Zeroable};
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
        // Until the ranks have agreed on their settings, each rank's watchdog follows that rank's own.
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
            Err(fault) => {
                runtime.stop()?;
                return Err(failed(fault));
            }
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
        if let Some(hook) = hook {
            hook.run_now();
        }
        Ok(())
    }

    /// The action of the hook in `MPI_Finalize`. After a shutdown, it finds nothing left to do.
    fn finalize(&self) {
        let _call = Call::enter_foreign("MPI_Finalize");
        if self.parts.hook.lock().take().is_some() && std::thread::panicking() {
            fatal("a panic reached MPI_Finalize, which the other ranks may never call");
        }
        self.stop()
            .unwrap_or_else(|error| fatal(format_args!("MPI_Finalize: {error}")));
    }

    fn stop(&self) -> Result<()> {
        let parts = &*self.parts;
        let span = self.span(Operation::Shutdown, 0, None);
        let network = &parts.operations.network;
        let world = &parts.world_members;
        let context = &parts.world_context;
        let mut collective = match parts.collectives.begin(world, context, Kind::Shutdown) {
            Err(Error::Stopped) => return Ok(()),
            other => other?,
        };
        self.complete(|| network.stop_issuing());
        collective.barrier();
        drop(span);
        parts.collectives.close();
        parts.threads.lock().clear();
        let peak_bytes = parts.allocator.close();
        if let Some(observer) = &parts.observer
            && let Some(profile) = &observer.profile
        {
            profile.write(parts.comm, self.size(), network.route(), peak_bytes);
        }
        network.close();
        parts.comm.free();
        Ok(())
    }
}

/// Collective. Builds the layers from the bottom up. Starts no thread of the engine's.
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
        world_members: world.expect("every rank, once"),
        world_context: Arc::default(),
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

/// How a rank lays out its numbers. It consists of single bytes, so it reads alike on any machine.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Representation {
    /// The letters `ABCD`, from the most significant byte of a word down, in the order of memory.
    byte_order: [u8; 4],
    pointer_bytes: u8,
    long_bytes: u8,
}

impl Representation {
    fn of_this_rank() -> Representation {
        Representation {
            byte_order: u32::from_be_bytes(*b"ABCD").to_ne_bytes(),
            pointer_bytes: size_of::<usize>() as u8,
            long_bytes: size_of::<c_long>() as u8,
        }
    }

    fn describe(self) -> String {
        let order = if self.byte_order.starts_with(b"A") {
            "big"
        } else {
            "little"
        };
        format!(
            "{order}-endian with {}-byte pointers and {}-byte longs",
            self.pointer_bytes, self.long_bytes
        )
    }
}

/// Collective. Ranks exchange raw bytes, so they must agree on byte order and sizes.
fn check_representation(comm: Comm) -> Result<(), Fault> {
    let all = comm.all_gather(Representation::of_this_rank());
    let Some(rank) = all.iter().position(|theirs| *theirs != all[0]) else {
        return Ok(());
    };
    let theirs = all[rank].describe();
    let first = all[0].describe();
    let cause = format!("rank {rank} is {theirs}, but rank 0 is {first}: run on hosts of one kind");
    Err((rank, cause))
}
