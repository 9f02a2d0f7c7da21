//! Every predefined operation on every type that it fits, and atomicity under contention.

use crate::support::{Ring, is_open_mpi};
use mpi::traits::*;
use num_complex::Complex;
use rma_window::op::{self, AccumulateOp};
use rma_window::{Assert, Error, Flush, Integer, Located, Passive, Predefined, Result, Target};
use std::fmt::Debug;

cases![integers, floats, pairs, swaps, contention];

/// Cells 0 to 2 take vector operations, cell 3 a fetch-and-op, and cell 4 one-element ones.
const CELLS: usize = 5;

/// Checks that `old op new` is `expected`, through each accumulating call.
fn check<T: Predefined + Debug + PartialEq>(
    epoch: &Passive<T>,
    at: &dyn Fn(usize) -> Target<'static>,
    op: impl AccumulateOp<T> + Debug,
    [old, new, expected]: [T; 3],
) -> Result<()> {
    let (olds, news) = ([old; CELLS], [new; 2]);
    let [mut fetched, mut single, mut read] = [T::zeroed(); 3];
    let (mut earlier, mut after) = ([T::zeroed(); 2], [T::zeroed(); CELLS]);
    // One origin's accumulates on a cell keep their order, so one flush serves them all.
    epoch.batch(Flush::All, |batch| {
        batch.accumulate(&olds, at(0), op::Replace)?;
        batch.accumulate(&new, at(0), op)?;
        batch.get_accumulate(&news, &mut earlier, at(1), op)?;
        batch.fetch_and_op(&new, &mut fetched, at(3), op)?;
        batch.get_accumulate(&new, &mut single, at(4), op)?;
        batch.fetch_and_op(&new, &mut read, at(3), op::NoOp)?;
        batch.get_accumulate(&news[..0], &mut after, at(0), op::NoOp)
    })?;
    let case = (op, std::any::type_name::<T>(), epoch.flavor());
    assert_eq!((earlier, fetched, single), ([old; 2], old, old), "{case:?}");
    assert_eq!((after, read), ([expected; CELLS], expected), "{case:?}");
    Ok(())
}

macro_rules! table {
    ($ring:ident, [$($type:ty),*], $rows:tt) => { $(table!(@one $ring, $type, $rows);)* };
    (@one $ring:ident, $type:ty, { $($op:ident: $values:expr,)* }) => {
        $ring.each_flavor(&[<$type as bytemuck::Zeroable>::zeroed(); CELLS], |window, places| {
            window.lock_all(Assert::NONE, |epoch| {
                $(check(epoch, &|offset| places.at($ring.next, offset), op::$op, $values)?;)*
                Ok(())
            })
        })?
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
    table!(ring, [i32, isize], { Max: [-3, 2, 2], Min: [2, -3, -3], Sum: [2, -3, -1], });
    table!(ring, [u8, u32, usize], { Max: [1, !0, !0], Min: [!0, 1, 1], });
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

/// Every rank tries to claim a cell of every rank, its own too.
fn one_claim_wins<T: Integer + From<u8> + Debug + PartialEq>(ring: &Ring) -> Result<()> {
    let (free, mark, guard) = (T::from(0), T::from(ring.me as u8 + 1), T::from(99));
    ring.each_flavor(&[guard, free, guard], |window, places| {
        let mut seen = vec![guard; ring.size as usize];
        window.superstep(|step| {
            for (rank, seen) in (0..).zip(&mut seen) {
                match step.compare_and_swap(&mark, &free, seen, places.at(rank, 1)) {
                    Err(Error::KnownBug(text)) => {
                        assert!(
                            is_open_mpi() && ring.one_host && size_of::<T>() == 8,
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
