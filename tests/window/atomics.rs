//! Every predefined operation on every type that it fits, and atomicity under contention.

use crate::support::{Ring, is_mpich_4_0, is_open_mpi, is_open_mpi_4, pass};
use harness::{Job, Mpi, on_ranks};
use mpi::traits::*;
use num_complex::Complex;
use rma_window::{
    Access, Assert, Error, Flavor, Integer, Located, Predefined, Result, Target, View, op,
};
use std::fmt::Debug;

cases![integers, floats, pairs, swaps, contention];

#[test]
fn the_setting_that_a_refusal_names_cures_it() {
    if Mpi::current() != Mpi::OpenMpi {
        return harness::skip("the setting is Open MPI's");
    }
    let job = Job::ranks(2).env("OMPI_MCA_osc_rdma_acc_use_amo", 0);
    pass(job, &[CASES]);
}

#[test]
fn mpi_is_probed_once_per_process() {
    on_ranks([Job::ranks(1)], || {
        let universe = mpi::initialize().unwrap();
        let ring = Ring::new(universe.world());
        let (_, calls) = crate::pmpi::record(|| [(); 3].map(|()| ring.allocate::<u8>(1).unwrap()));
        let probes = calls.iter().filter(|call| call.name == "MPI_Reduce_local");
        assert_eq!(probes.count(), 1);
    });
}

/// The number of cells that a check uses. Cells 0 to 2 are for operations on vectors, cell 3 is for
/// a fetch-and-op, and cell 4 is for operations on a single element.
const CELLS: usize = 5;

/// One operation under test. Its three calls are function pointers, so that the checks are compiled
/// once for each type, and not once for each operation.
struct Row<T> {
    name: &'static str,
    /// The old value, the operand, and the outcome.
    values: [T; 3],
    accumulate: Update<T>,
    get_accumulate: Fetch<T, [T]>,
    fetch_and_op: Fetch<T, T>,
}

type Update<T> = for<'a> fn(&Access<'a, T>, &'a [T], Target) -> Result<()>;
type Fetch<T, B> = for<'a> fn(&Access<'a, T>, &'a B, &'a mut B, Target) -> Result<()>;

/// Whether this MPI is known to get the row wrong. Any other refusal fails the test.
fn may_be_refused<T>(row: &Row<T>, window: &View<T>, ring: &Ring) -> bool {
    let name = std::any::type_name::<T>();
    let size = size_of::<T>();
    let unsigned_order = name.starts_with('u') && matches!(row.name, "Max" | "Min");
    if !is_open_mpi() {
        return unsigned_order && is_mpich_4_0();
    }
    // Open MPI names a window after the component that serves the window. A shared window gets no
    // name.
    let component = window.name().unwrap();
    if name.contains("Located") {
        return size == 16 && window.flavor() != Flavor::Shared && !component.is_empty();
    }
    let mapped = ring.size == 1 || (ring.one_host && window.flavor() == Flavor::Allocate);
    let by_transport_atomics = component.starts_with("rdma")
        && !mapped
        && matches!(size, 4 | 8)
        && std::env::var_os("OMPI_MCA_osc_rdma_acc_use_amo").is_none();
    let wrong_in_this_version = match is_open_mpi_4() {
        true => name.contains("Complex") && row.name == "Sum",
        false => size == 8 && row.name.starts_with("Bit"),
    };
    by_transport_atomics
        && (unsigned_order || row.name.starts_with("Logical") || wrong_in_this_version)
}

fn check<T: Predefined + Debug + PartialEq>(ring: &Ring, rows: &[Row<T>]) -> Result<()> {
    ring.each_flavor(&[T::zeroed(); CELLS], |window, places| {
        let at = |offset| places.at(ring.next, offset);
        for row in rows {
            let [old, new, expected] = row.values;
            let olds = [old; CELLS];
            let news = [new; 2];
            let mut earlier = [T::zeroed(); 4];
            let mut after = [T::zeroed(); CELLS];
            let mut read = T::zeroed();
            let (pair, singles) = earlier.split_at_mut(2);
            let (fetched, single) = singles.split_at_mut(1);
            // One origin's accumulates on a cell keep their order, so all these calls can share one
            // epoch.
            let outcome = window.lock_all(Assert::NONE, |epoch| {
                epoch.accumulate(&olds[..], at(0), op::Replace)?;
                (row.get_accumulate)(epoch, &news, pair, at(1))?;
                (row.accumulate)(epoch, &news[..1], at(0))?;
                (row.fetch_and_op)(epoch, &new, &mut fetched[0], at(3))?;
                (row.get_accumulate)(epoch, &news[..1], single, at(4))?;
                epoch.fetch_and_op(&new, &mut read, at(3), op::NoOp)?;
                epoch.get_accumulate(&news[..0], &mut after[..], at(0), op::NoOp)
            });
            match outcome {
                Err(Error::KnownBug(_)) if may_be_refused(row, window, ring) => {
                    continue;
                }
                outcome => outcome?,
            }
            let case = (row.name, std::any::type_name::<T>(), window.flavor());
            assert_eq!(
                (earlier, after, read),
                ([old; 4], [expected; CELLS], expected),
                "{case:?}"
            );
        }
        Ok(())
    })
}

macro_rules! table {
    ($ring:ident, [$($type:ty),*], $rows:tt) => { $(table!(@one $ring, $type, $rows);)* };
    (@one $ring:ident, $type:ty, { $($op:ident: $values:expr,)* }) => {
        check::<$type>($ring, &[$(Row {
            name: stringify!($op),
            values: $values,
            accumulate: |epoch, new, at| epoch.accumulate(new, at, op::$op),
            get_accumulate: |epoch, new, old, at| epoch.get_accumulate(new, old, at, op::$op),
            fetch_and_op: |epoch, new, old, at| epoch.fetch_and_op(new, old, at, op::$op),
        }),*])?
    };
}

fn integers(ring: &Ring) -> Result<()> {
    table!(ring, [i8, u8, i16, u16, i32, u32, i64, u64], {
        Sum: [12, 10, 22],
        Product: [12, 10, 120],
        Max: [10, 12, 12],
        Min: [12, 10, 10],
        LogicalAnd: [4, 2, 1],
        LogicalOr: [0, 2, 1],
        LogicalXor: [4, 2, 0],
        BitAnd: [12, 10, 8],
        BitOr: [12, 10, 14],
        BitXor: [12, 10, 6],
        Replace: [12, 10, 10],
    });
    table!(ring, [i32, i64], { Max: [-3, 2, 2], Min: [2, -3, -3], Sum: [2, -3, -1], });
    table!(ring, [u8, u32, u64], { Max: [1, !0, !0], Min: [!0, 1, 1], });
    Ok(())
}

fn floats(ring: &Ring) -> Result<()> {
    table!(ring, [f32, f64], {
        Sum: [1.5, 2.25, 3.75],
        Product: [1.5, -2.0, -3.0],
        Max: [-1.5, -1.0, -1.0],
        Min: [-1.0, -1.5, -1.5],
        Replace: [1.5, 2.5, 2.5],
    });
    table!(ring, [Complex<f32>, Complex<f64>], {
        Sum: [(1.0, 2.0), (3.0, 4.0), (4.0, 6.0)].map(|z| Complex::new(z.0, z.1)),
        Product: [(1.0, 2.0), (3.0, 4.0), (-5.0, 10.0)].map(|z| Complex::new(z.0, z.1)),
        Replace: [(1.0, 2.0), (3.0, 4.0), (3.0, 4.0)].map(|z| Complex::new(z.0, z.1)),
    });
    Ok(())
}

fn pairs(ring: &Ring) -> Result<()> {
    table!(ring, [Located<i32>, Located<f32>, Located<i64>, Located<f64>], {
        MaxLoc: [(1i8, 5), (2, 6), (2, 6)].map(|pair| Located::new(pair.0.into(), pair.1)),
        MinLoc: [(2i8, 6), (2, 5), (2, 5)].map(|pair| Located::new(pair.0.into(), pair.1)),
        Replace: [(2i8, 6), (1, 7), (1, 7)].map(|pair| Located::new(pair.0.into(), pair.1)),
    });
    Ok(())
}

/// Every rank tries to claim a cell on every rank, including itself.
fn one_claim_wins<T: Integer + From<u8> + Debug + PartialEq>(ring: &Ring) -> Result<()> {
    let free = T::from(0);
    let mark = T::from(ring.me as u8 + 1);
    let guard = T::from(99);
    ring.each_flavor(&[guard, free, guard], |window, places| {
        let mut seen = vec![guard; ring.size as usize];
        window.superstep(|step| {
            for (rank, seen) in (0..).zip(&mut seen) {
                match step.compare_and_swap(&mark, &free, seen, places.at(rank, 1)) {
                    Err(Error::KnownBug(text)) => {
                        assert!(
                            is_open_mpi_4() && ring.one_host && size_of::<T>() == 8,
                            "{text}"
                        );
                        assert!(rank == ring.me && text.contains("ompi#7967"), "{text}");
                    }
                    other => other?,
                }
            }
            Ok(())
        })?;
        let mut claims = seen.clone();
        ring.world.all_to_all_into(&seen[..], &mut claims[..]);
        let winners: Vec<_> = (1..)
            .zip(&claims)
            .filter(|claim| *claim.1 == free)
            .collect();
        let held = winners.first().map_or(free, |winner| T::from(winner.0));
        assert!(winners.len() == 1 || claims == [guard], "{claims:?}");
        assert!(
            claims
                .iter()
                .all(|claim| [free, held, guard].contains(claim))
        );
        assert_eq!(places.mine(window)?, [guard, held, guard]);
        Ok(())
    })
}

fn swaps(ring: &Ring) -> Result<()> {
    one_claim_wins::<u8>(ring)?;
    one_claim_wins::<i16>(ring)?;
    one_claim_wins::<i32>(ring)?;
    one_claim_wins::<u64>(ring)
}

fn contention(ring: &Ring) -> Result<()> {
    const DRAWS: usize = 50;
    ring.each_flavor(&[0i64; 9], |window, places| {
        let mut tickets = [0; DRAWS];
        window.lock_all(Assert::NONE, |epoch| {
            for ticket in &mut tickets {
                epoch.fetch_and_op(&1, ticket, places.at(0, 0), op::Sum)?;
                epoch.accumulate(&[1; 8], places.at(0, 1), op::Sum)?;
            }
            Ok(())
        })?;
        let mut all = vec![0; DRAWS * ring.size as usize];
        ring.world.all_gather_into(&tickets[..], &mut all[..]);
        all.sort_unstable();
        let total = all.len() as i64;
        assert!(all.into_iter().eq(0..total));
        assert_eq!(
            places.mine(window)?,
            [if ring.me == 0 { total } else { 0 }; 9]
        );
        Ok(())
    })
}
