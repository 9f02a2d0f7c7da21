//! What the cases share.

use harness::Job;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use mpi::{Address, Rank};
use rma_window::{Element, Error, Flavor, Hints, MemoryLayout, Region, Result, Target, Window};
use std::cell::Cell;

pub type Case = (&'static str, fn(&Ring) -> Result<()>);

type OnWindow<'a, T> = dyn FnMut(&mut Window<T>, &Places<T>) -> Result<()> + 'a;

/// The world as a ring, in which each rank works on the next rank's memory.
pub struct Ring {
    pub world: SimpleCommunicator,
    pub me: Rank,
    pub size: Rank,
    pub next: Rank,
    pub previous: Rank,
    pub one_host: bool,
    /// Why the current case cannot run.
    skipped: Cell<Option<&'static str>>,
}

const SKIPPED: &str = "skipped case ";
const ENDED: &str = "the cases ended";

/// Runs the cases on the job's ranks. Reports each case that the ranks skipped.
pub fn pass(job: Job, modules: &[&[Case]]) {
    let outcome = job.run_test(|| run(modules));
    let output = &outcome.assert_success().output;
    assert_eq!(output.matches(ENDED).count(), job.size(), "{output}");
    for rest in output.split(SKIPPED).skip(1) {
        harness::skip(rest.lines().next().unwrap());
    }
}

/// Runs the cases that `WINDOW_CASE` selects. Panics unless one of them passes.
pub fn run(modules: &[&[Case]]) {
    let universe = mpi::initialize().unwrap();
    let ring = Ring::new(universe.world());
    let wanted = std::env::var("WINDOW_CASE").unwrap_or_default();
    let mut passed = 0;
    for (name, case) in modules
        .concat()
        .iter()
        .filter(|case| case.0.contains(&wanted))
    {
        if ring.me == 0 {
            println!("{name}");
        }
        case(&ring).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(crate::pmpi::freed_requests(), 0, "{name} freed a request");
        match ring.skipped.take() {
            None => passed += 1,
            Some(reason) if ring.me == 0 => println!("{SKIPPED}{name} {reason}"),
            Some(_) => {}
        }
        // MPICH over TCP hangs if a rank enters `MPI_Finalize` while others still make windows.
        ring.world.barrier();
    }
    assert!(
        passed > 0,
        "WINDOW_CASE={wanted} selects no case that runs here"
    );
    println!("{ENDED}");
}

pub fn is_open_mpi() -> bool {
    version_has("Open MPI")
}

pub fn is_open_mpi_4() -> bool {
    version_has("Open MPI v4.")
}

pub fn is_mpich_4_0() -> bool {
    version_has("MPICH Version:\t4.0")
}

fn version_has(text: &str) -> bool {
    mpi::environment::library_version().unwrap().contains(text)
}

impl Ring {
    pub fn new(world: SimpleCommunicator) -> Ring {
        let me = world.rank();
        let size = world.size();
        let one_host = world.split_shared(0).size() == size;
        let next = (me + 1) % size;
        let previous = (me + size - 1) % size;
        Ring {
            world,
            me,
            size,
            next,
            previous,
            one_host,
            skipped: Cell::new(None),
        }
    }

    /// Ends a case that cannot run on so few ranks. A skipped case does not count as passed.
    pub fn skip(&self, reason: &'static str) -> Result<()> {
        assert!(
            self.size < 3,
            "every case runs on three ranks, but one {reason}"
        );
        self.skipped.set(Some(reason));
        Ok(())
    }

    pub fn allocate<T: Element>(&self, len: usize) -> Result<Window<T>> {
        Window::allocate(&self.world, len, MemoryLayout::System, &Hints::default())
    }

    /// A dynamic window, or `None` on the one placement where Open MPI has none.
    pub fn dynamic<T: Element>(&self) -> Result<Option<Window<T>>> {
        match Window::dynamic(&self.world, &Hints::default()) {
            Err(Error::KnownBug(text)) if self.size == 1 && is_open_mpi() => {
                assert!(text.contains("ompi#10726"), "{text}");
                Ok(None)
            }
            window => window.map(Some),
        }
    }

    /// Runs `case` on a window of each flavour that the placement allows. Each window starts with
    /// the values `first`.
    pub fn each_flavor<T: Element>(
        &self,
        first: &[T],
        mut case: impl FnMut(&mut Window<T>, &Places<T>) -> Result<()>,
    ) -> Result<()> {
        self.each_flavor_compiled_once(first, &mut case)
    }

    fn each_flavor_compiled_once<T: Element>(
        &self,
        first: &[T],
        case: &mut OnWindow<T>,
    ) -> Result<()> {
        let world = &self.world;
        let hints = &Hints::default();
        for flavor in [
            Flavor::Create,
            Flavor::Allocate,
            Flavor::Shared,
            Flavor::Dynamic,
        ] {
            let window = match flavor {
                Flavor::Create => Some(Window::create(world, first.to_vec(), hints)?),
                Flavor::Allocate => Some(self.allocate(first.len())?),
                Flavor::Dynamic => self.dynamic()?,
                _ if self.one_host => Some(Window::allocate_shared(world, first.len(), hints)?),
                _ => None,
            };
            let Some(mut window) = window else { continue };
            let mut places = Places {
                region: None,
                addresses: Vec::new(),
            };
            if flavor == Flavor::Dynamic {
                let region = places.region.insert(window.attach(first.to_vec())?);
                places.addresses = vec![0; self.size as usize];
                world.all_gather_into(&region.address(), &mut places.addresses[..]);
            } else if flavor != Flavor::Create {
                window.with_local(|mine| mine.copy_from_slice(first))?;
            }
            case(&mut window, &places).unwrap_or_else(|error| panic!("{flavor:?}: {error}"));
            window.free()?;
        }
        Ok(())
    }
}

/// Addresses a window of any flavour by offsets.
pub struct Places<T> {
    region: Option<Region<T>>,
    addresses: Vec<Address>,
}

impl<T: Element> Places<T> {
    pub fn at(&self, rank: Rank, offset: usize) -> Target<'static> {
        match self.addresses.get(rank as usize) {
            // SAFETY: the cases stay inside the regions, which last as long as the window.
            Some(start) => unsafe {
                Target::address(rank, start + (offset * size_of::<T>()) as Address)
            },
            None => (rank, offset).into(),
        }
    }

    /// This rank's values, once all operations are complete. Collective.
    pub fn mine(&self, window: &mut Window<T>) -> Result<Vec<T>> {
        window.with_local(|mine| match self.region.as_ref().map(Region::memory) {
            Some(memory) => (0..memory.len()).map(|at| memory.load(at)).collect(),
            None => Ok(mine.to_vec()),
        })?
    }
}
