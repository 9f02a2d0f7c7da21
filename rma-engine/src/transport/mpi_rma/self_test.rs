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
    /// Whether vector datatypes work at the target.
    pub strided: bool,
    /// Whether indexed datatypes work at the target of a put or a get.
    pub indexed: bool,
    /// Whether indexed datatypes work at the target of an accumulate.
    pub indexed_sums: bool,
    pub limits: Limits,
}

/// The size of each rank's part of the test's window.
const BYTES: usize = 4096;

const WORD: mpi::Address = size_of::<i64>() as mpi::Address;

/// Each trial has this many words of the window to itself, which start as zeros.
const TRIAL_WORDS: usize = 8;
const TRIAL_BYTES: mpi::Address = TRIAL_WORDS as mpi::Address * WORD;

/// Which derived datatypes gave the right data.
#[derive(Default)]
struct WorkingDatatypes {
    strided: bool,
    indexed: bool,
}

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
    super::or_abort(unsafe { window.lock_all() });
    let trial = Trial {
        window: &window,
        target: remote.0 as i32,
    };
    let limits = Limits::of_this_mpi();
    let me = comm.me();
    let found = comm.agree(match window.memory_model() {
        MemoryModel::Unified if me == 0 => trial.datatypes(limits),
        MemoryModel::Unified => Ok(WorkingDatatypes::default()),
        _ => Err("they have the separate memory model".into()),
    });
    let abilities = found.map(|found| {
        let mut flags = [found.strided, found.indexed].map(u8::from);
        comm.broadcast(0, &mut flags);
        let [strided, indexed] = flags.map(|flag| flag != 0);
        Abilities {
            strided,
            indexed,
            indexed_sums: indexed && limits.indexed_accumulates,
            limits,
        }
    });
    // SAFETY: every operation has been flushed.
    super::or_abort(unsafe { window.unlock_all().and_then(|()| window.free()) });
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
    /// Moves `words` to or from the target, and flushes. At the target they start at `at`, and lie as
    /// `derived` says, or else end to end.
    fn run(
        &self,
        step: Step,
        words: &mut [i64],
        at: mpi::Address,
        derived: Option<&DerivedType>,
    ) -> Result<()> {
        let word = Datatype::of::<i64>();
        let count = words.len() as i32;
        let local = Local::new(words.as_mut_ptr(), count, word);
        let remote = match derived {
            Some(derived) => Remote::new(self.target, at, 1, derived.datatype()),
            None => Remote::new(self.target, at, count, word),
        };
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

    /// Whether transfers through `derived` reach the three words with the indices `cells`, counted from
    /// `at`, and no others. The second of its two writes is an accumulate if `add`, and otherwise a put.
    fn works(
        &self,
        at: mpi::Address,
        derived: Option<&DerivedType>,
        cells: [usize; 3],
        add: bool,
    ) -> Result<bool> {
        let second_write = if add { Step::Add } else { Step::Put };
        self.run(Step::Put, &mut [1, 2, 3], at, derived)?;
        self.run(second_write, &mut [10, 20, 30], at, derived)?;

        let mut read_cells = [0; 3];
        let mut read_words = [0; TRIAL_WORDS];
        self.run(Step::Get, &mut read_cells, at, derived)?;
        self.run(Step::Get, &mut read_words, at, None)?;

        let expected_cells = if add { [11, 22, 33] } else { [10, 20, 30] };
        let mut expected_words = [0; TRIAL_WORDS];
        for (cell, value) in cells.into_iter().zip(expected_cells) {
            expected_words[cell] = value;
        }
        Ok(read_cells == expected_cells && read_words == expected_words)
    }

    /// Fails unless contiguous operations work. Says whether strided and indexed operations do.
    fn datatypes(&self, limits: Limits) -> Result<WorkingDatatypes, String> {
        let contiguous = self.works(0, None, [0, 1, 2], true);
        if !contiguous.map_err(|error| error.to_string())? {
            return Err("a put, an accumulate and a get gave wrong data".into());
        }
        let word = Datatype::of::<i64>();
        // SAFETY: MPI is running.
        let every_third = unsafe { DerivedType::hvector(3, 1, 3 * WORD, word) };
        // SAFETY: MPI is running.
        let unordered = unsafe { DerivedType::hindexed_block(1, &[5 * WORD, 0, 2 * WORD], word) };
        let strided = every_third
            .and_then(|derived| self.works(TRIAL_BYTES, Some(&derived), [0, 3, 6], true));
        let indexed = unordered.and_then(|derived| {
            self.works(
                2 * TRIAL_BYTES,
                Some(&derived),
                [5, 0, 2],
                limits.indexed_accumulates,
            )
        });
        Ok(WorkingDatatypes {
            strided: strided.unwrap_or(false),
            indexed: indexed.unwrap_or(false),
        })
    }
}
