//! Put and get, and layouts on every side of every operation.

use crate::support::Ring;
use bytemuck::{Pod, Zeroable};
use mpi::datatype::{SystemDatatype, UserDatatype};
use mpi::traits::*;
use rma_window::{Assert, Flush, Layout, Result, op};

cases![
    put_and_get,
    structs,
    layouts,
    many_irregular_blocks,
    long_accumulates,
    short_strided_origins,
    overlapping_blocks_can_be_read
];

fn put_and_get(ring: &Ring) -> Result<()> {
    // The message is longer than any MPI sends eagerly, without a handshake.
    const LEN: usize = 20_000;
    let values = |rank| {
        (0..LEN)
            .map(|at| (at * 7) as f64 + f64::from(rank))
            .collect::<Vec<_>>()
    };
    ring.each_flavor(&values(ring.me), |window, places| {
        let mut seen = vec![0.0; LEN];
        let sent = values(ring.me + 100);
        window.superstep(|step| step.get(&mut seen, places.at(ring.next, 0)))?;
        assert!(seen == values(ring.next), "{window:?}");
        window.superstep(|step| step.put(&sent[1..], places.at(ring.next, 1)))?;
        let mine = places.mine(window)?;
        assert!(mine[0] == f64::from(ring.me) && mine[1..] == values(ring.previous + 100)[1..]);
        Ok(())
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    mass: f32,
    id: i32,
}

// SAFETY: the datatype lists the two fields.
unsafe impl Equivalence for Particle {
    type Out = SystemDatatype;
    fn equivalent_datatype() -> SystemDatatype {
        thread_local!(static TYPE: SystemDatatype = {
            let fields = [f32::equivalent_datatype(), i32::equivalent_datatype()];
            let owner = std::mem::ManuallyDrop::new(UserDatatype::structured(&[1, 1], &[0, 4], &fields));
            // SAFETY: the datatype is never freed.
            unsafe { SystemDatatype::from_raw(owner.as_raw()) }
        });
        TYPE.with(|datatype| *datatype)
    }
}

fn structs(ring: &Ring) -> Result<()> {
    let none = Particle::zeroed();
    let ends = Layout::strided(2, 1, 2)?;
    let particle = |id| Particle { mass: 0.5, id };
    ring.each_flavor(&[none; 3], |window, places| {
        let sent = [particle(ring.me), particle(-1)];
        window.superstep(|step| step.put(&sent, places.at(ring.next, 0).with_layout(&ends)))?;
        assert_eq!(
            places.mine(window)?,
            [particle(ring.previous), none, particle(-1)]
        );
        Ok(())
    })
}

/// A layout, and the offsets that it stands for.
type Shape = (Layout, Vec<usize>);

fn indexed(blocks: &[(usize, usize)]) -> Result<Shape> {
    let offsets = blocks.iter().flat_map(|block| block.0..block.0 + block.1);
    Ok((Layout::indexed(blocks.iter().copied())?, offsets.collect()))
}

fn strided(blocks: usize, block: usize, stride: usize) -> Result<Shape> {
    let offsets = (0..blocks * block).map(|at| at / block * stride + at % block);
    Ok((Layout::strided(blocks, block, stride)?, offsets.collect()))
}

fn layouts(ring: &Ring) -> Result<()> {
    let shapes = [
        strided(1, 6, 0)?,
        strided(3, 2, 5)?,
        indexed(&[(9, 3), (1, 1), (4, 2)])?,
    ];
    let mut pairs: Vec<_> = shapes
        .iter()
        .flat_map(|here| shapes.iter().map(move |there| (here, there)))
        .collect();
    let coprime = strided(2, 3, 4)?;
    pairs.push((&shapes[1], &coprime));
    every_operation(ring, &pairs, 13)
}

fn many_irregular_blocks(ring: &Ring) -> Result<()> {
    let blocks: Vec<_> = (0..600).map(|i| (i * 7 % 600 * 3, 1 + i % 2)).collect();
    every_operation(ring, &[(&strided(900, 1, 2)?, &indexed(&blocks)?)], 1801)
}

fn long_accumulates(ring: &Ring) -> Result<()> {
    let long = strided(1, 3000, 0)?;
    every_operation(ring, &[(&long, &long)], 3001)
}

fn short_strided_origins(ring: &Ring) -> Result<()> {
    let ends = Layout::strided(2, 1, 3)?;
    ring.each_flavor(&[1u8; 4], |window, places| {
        window.superstep(|step| {
            step.accumulate((&[1, 2, 3, 4], &ends), places.at(ring.next, 0), op::Sum)
        })?;
        assert_eq!(places.mine(window)?, [2, 5, 1, 1]);
        Ok(())
    })
}

/// Runs the four operations, plain and with requests, against a model of the target.
fn every_operation(ring: &Ring, pairs: &[(&Shape, &Shape)], len: usize) -> Result<()> {
    let sent: Vec<i64> = (1..=len as i64).collect();
    ring.each_flavor(&vec![-1; len], |window, places| {
        let mut model = vec![-1; len];
        window.lock_all(Assert::NONE, |epoch| {
            for (&(here, there), requests) in
                pairs.iter().flat_map(|pair| [(pair, false), (pair, true)])
            {
                let origin = (&sent, &here.0);
                let flush = Flush::Target(ring.next);
                let target = places.at(ring.next, 1).with_layout(&there.0);
                let mut earlier = vec![0; len];
                let mut last = vec![0; len];
                epoch.batch(flush, |batch| match requests {
                    false => batch.put(origin, target),
                    true => batch.rput(origin, target).map(drop),
                })?;
                epoch.batch(flush, |batch| match requests {
                    false => batch.accumulate(origin, target, op::Sum),
                    true => batch.raccumulate(origin, target, op::Sum).map(drop),
                })?;
                let result = (&mut earlier, &there.0);
                epoch.batch(flush, |batch| match requests {
                    false => batch.get_accumulate(origin, result, target, op::Sum),
                    true => batch
                        .rget_accumulate(origin, result, target, op::Sum)
                        .map(drop),
                })?;
                let last = epoch
                    .batch(flush, |batch| match requests {
                        false => batch.get((&mut last, &here.0), target).map(|()| None),
                        // The buffer is copied before the flush, so the wait alone must have
                        // brought the data.
                        true => Ok(Some(
                            batch.rget((&mut last, &here.0), target)?.wait()?.0.clone(),
                        )),
                    })?
                    .unwrap_or(last);

                let mut expected = (vec![0; len], vec![0; len]);
                for (&from, &to) in here.1.iter().zip(&there.1) {
                    expected.0[to] = 2 * sent[from];
                    expected.1[from] = 3 * sent[from];
                    model[1 + to] = 3 * sent[from];
                }
                assert_eq!((earlier, last), expected, "{:?} {requests}", epoch.flavor());
            }
            Ok(())
        })?;
        assert_eq!(places.mine(window)?, model);
        Ok(())
    })
}

fn overlapping_blocks_can_be_read(ring: &Ring) -> Result<()> {
    let repeats = Layout::indexed([(2, 1), (0, 2), (2, 1)])?;
    let sliding = Layout::strided(2, 2, 1)?;
    ring.each_flavor(&[1u16, 2, 3, 4], |window, places| {
        let mut seen = [0; 4];
        let next = places.at(ring.next, 0);
        window.superstep(|step| step.get(&mut seen, next.with_layout(&repeats)))?;
        assert_eq!(seen, [3, 1, 2, 3]);
        window.superstep(|step| step.put((&[7, 8, 9], &sliding), next))?;
        assert_eq!(places.mine(window)?, [7, 8, 8, 9]);
        Ok(())
    })
}
