//! A check, at start-up, of what this MPI's windows really do between nodes.

use crate::Rank;
use crate::sync::agreement::{Agree, Fault};
use crate::sys::mapping::Mapping;
use crate::transport::interface::Startup;
use rma_window::raw::{Datatype, DerivedType, Limits, Local, Op, RawWindow, Remote};
use rma_window::{MemoryModel, Result};

/// What works beyond contiguous transfers.
#[derive(Clone, Copy)]
pub struct Abilities {
    /// Vector datatypes at the target.
    pub strided: bool,
    /// Indexed datatypes at the target, in puts and gets, and in accumulates.
    pub indexed: bool,
    pub indexed_sums: bool,
    pub limits: Limits,
}

const BYTES: usize = 4096;

/// Collective. Rank 0 works on the memory of a rank of another node.
pub fn self_test(startup: Startup) -> Result<Abilities, Fault> {
    let mut comm = startup.comm;
    let remote = startup.memory.node.topology.next_remote_rank(Rank(0));
    let remote = remote.expect("the job spans nodes");
    let memory = comm.agree(Mapping::new(None, BYTES).map_err(|error| error.to_string()))?;
    // SAFETY: the mapping outlives the window, and nothing here refers to its bytes.
    let made = unsafe {
        RawWindow::create(
            &*comm.borrowed(),
            memory.base() as *mut u8,
            BYTES,
            &Default::default(),
        )
    };
    let window = comm.agree(made.map_err(|error| error.to_string()))?;
    // SAFETY: the window is new.
    super::sure(unsafe { window.lock_all() });
    let trial = Trial {
        window: &window,
        target: remote.0 as i32,
    };
    let (limits, me) = (Limits::of_this_mpi(), comm.me());
    let found = comm.agree(match window.memory_model() {
        MemoryModel::Unified if me == 0 => trial.datatypes(limits),
        MemoryModel::Unified => Ok([0; 2]),
        _ => Err("they have the separate memory model".into()),
    });
    let abilities = found.map(|mut found| {
        comm.broadcast(0, &mut found);
        let (strided, indexed) = (found[0] != 0, found[1] != 0);
        Abilities {
            strided,
            indexed,
            indexed_sums: indexed && limits.indexed_accumulates,
            limits,
        }
    });
    // SAFETY: every operation has been flushed.
    super::sure(unsafe { window.unlock_all().and_then(|()| window.free()) });
    abilities
}

struct Trial<'a> {
    window: &'a RawWindow,
    target: i32,
}

#[derive(Clone, Copy)]
enum Step {
    Put,
    Add,
    Get,
}

impl Trial<'_> {
    /// Moves words to or from `at`, where they lie in the form of `derived` or in a row, and flushes.
    fn run(
        &self,
        step: Step,
        words: &mut [i64],
        at: mpi::Address,
        derived: Option<&DerivedType>,
    ) -> Result<()> {
        let (word, count) = (Datatype::of::<i64>(), words.len() as i32);
        let local = Local::new(words.as_mut_ptr(), count, word);
        let (count, datatype) = derived.map_or((count, word), |derived| (1, derived.datatype()));
        let remote = Remote::new(self.target, at, count, datatype);
        // SAFETY: all trials stay inside the window, and `words` outlives the flush.
        unsafe {
            match step {
                Step::Put => self.window.put(local, remote),
                Step::Add => self.window.accumulate(local, remote, Op::Sum),
                Step::Get => self.window.get(local, remote),
            }?;
            self.window.flush(self.target)
        }
    }

    /// Whether steps through `derived` reach the words at `cells`, and no others.
    fn works(
        &self,
        at: mpi::Address,
        derived: Option<&DerivedType>,
        cells: [usize; 3],
        add: bool,
    ) -> Result<bool> {
        let (mut back, mut all, mut expected) = ([0; 3], [0; 8], [0; 8]);
        self.run(Step::Put, &mut [1, 2, 3], at, derived)?;
        self.run(
            if add { Step::Add } else { Step::Put },
            &mut [10, 20, 30],
            at,
            derived,
        )?;
        self.run(Step::Get, &mut back, at, derived)?;
        self.run(Step::Get, &mut all, at, None)?;
        let values = if add { [11, 22, 33] } else { [10, 20, 30] };
        cells
            .into_iter()
            .zip(values)
            .for_each(|(cell, value)| expected[cell] = value);
        Ok((back, all) == (values, expected))
    }

    /// Fails unless contiguous operations work. Says whether strided and indexed ones do.
    fn datatypes(&self, limits: Limits) -> Result<[u8; 2], String> {
        if !self
            .works(0, None, [0, 1, 2], true)
            .map_err(|error| error.to_string())?
        {
            return Err("a put, an accumulate and a get gave wrong data".into());
        }
        let word = Datatype::of::<i64>();
        // SAFETY: MPI is running.
        let (strided, indexed) = unsafe {
            (
                DerivedType::hvector(3, 1, 24, word),
                DerivedType::hindexed_block(1, &[40, 0, 16], word),
            )
        };
        let strided = strided.and_then(|derived| self.works(64, Some(&derived), [0, 3, 6], true));
        let indexed = indexed.and_then(|derived| {
            self.works(128, Some(&derived), [5, 0, 2], limits.indexed_accumulates)
        });
        Ok([strided, indexed].map(|outcome| outcome.unwrap_or(false).into()))
    }
}
