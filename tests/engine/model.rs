//! Compares seeded transfers with a plain model. All bytes are compared, so a write outside the
//! transfer's rows is caught too.

use crate::support::{at, next, zeroed};
use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use num_complex::Complex;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rma_engine::{Handle, IoVector, Level, Op, Runtime, Scale, Shape};

const OPS: [(Op, usize); 10] = [
    (Op::Put, 1),
    (Op::Get, 1),
    (Op::Put, 8),
    (Op::Get, 8),
    (Op::Accumulate(Scale::I32(-3)), 4),
    (Op::Accumulate(Scale::I64(1 << 40)), 8),
    (Op::Accumulate(Scale::F32(0.3)), 4),
    (Op::Accumulate(Scale::F64(-1.0)), 8),
    (Op::Accumulate(Scale::C32(Complex::new(0.3, 2.0))), 8),
    (Op::Accumulate(Scale::C64(Complex::new(-1.5, 0.7))), 16),
];

fn apply(op: Op, local: &mut [u8], remote: &mut [u8]) {
    fn add<T: Pod>(x: &[u8], y: &mut [u8], sum: impl Fn(T, T) -> T) {
        for (y, x) in y.chunks_mut(size_of::<T>()).zip(x.chunks(size_of::<T>())) {
            let total = sum(pod_read_unaligned(y), pod_read_unaligned(x));
            y.copy_from_slice(bytes_of(&total));
        }
    }
    match op {
        Op::Put => remote.copy_from_slice(local),
        Op::Get => local.copy_from_slice(remote),
        Op::Accumulate(Scale::I32(a)) => {
            add(local, remote, |y: i32, x| y.wrapping_add(a.wrapping_mul(x)))
        }
        Op::Accumulate(Scale::I64(a)) => {
            add(local, remote, |y: i64, x| y.wrapping_add(a.wrapping_mul(x)))
        }
        Op::Accumulate(Scale::F32(a)) => add(local, remote, |y, x: f32| y + a * x),
        Op::Accumulate(Scale::F64(a)) => add(local, remote, |y, x: f64| y + a * x),
        Op::Accumulate(Scale::C32(a)) => add(local, remote, |y, x: Complex<f32>| y + a * x),
        Op::Accumulate(Scale::C64(a)) => add(local, remote, |y, x: Complex<f64>| y + a * x),
        _ => unreachable!(),
    }
}

/// Bytes that read as a number of moderate size, in every element type and at every offset.
fn noise(len: usize, seed: usize) -> Vec<u8> {
    (seed..seed + len)
        .map(|index| 0x3f + ((index * 2654435761) >> 13) as u8 % 3)
        .collect()
}

fn runner(runtime: &Runtime, cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(runtime.rank().0.into());
    TestRunner::new(Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    })
}

/// Compares a transfer with the model. Each rank works on the next rank's memory. `issue` starts
/// the transfer, given the local base address and a handle. `pairs` has the local and the remote
/// offset of each row that the transfer should move. With `inside`, the local side is in the same
/// allocation as the remote side.
fn compare(
    runtime: &Runtime,
    op: Op,
    row: usize,
    pairs: &[(usize, usize)],
    target: crate::support::At,
    inside: bool,
    issue: impl FnOnce(usize, &mut Handle),
) {
    let len = pairs
        .iter()
        .map(|&(here, there)| here.max(there))
        .max()
        .unwrap_or(0)
        + row
        + 64;
    let mut local = noise(len, 1);
    let mut remote = noise(len, 77);
    target.put(&remote);
    let mut expected = if inside {
        remote.clone()
    } else {
        local.clone()
    };
    for &(here, there) in pairs {
        apply(
            op,
            &mut expected[here..][..row],
            &mut remote[there..][..row],
        );
    }
    let mut handle = Handle::default();
    issue(
        if inside {
            target.address
        } else {
            local.as_mut_ptr() as usize
        },
        &mut handle,
    );
    runtime.wait(handle).unwrap();
    if inside {
        assert!(
            target.get::<u8>(len) == if op == Op::Get { expected } else { remote },
            "overlapping sides"
        );
    } else {
        assert!(local == expected, "the local side");
        assert!(target.get::<u8>(len) == remote, "the remote side");
    }
}

const ROOM: usize = 4 << 20;

pub fn strided(runtime: &Runtime) {
    let world = runtime.world();
    let memory = zeroed(&world, 2 * ROOM);
    // Draws one level of a strided shape. A level has a count. For the local and for the remote
    // side, it also has a gap and whether that side runs backwards.
    let level = |most| {
        (
            1..=most as usize,
            [
                (0..3_usize, prop::bool::weighted(0.2)),
                (0..3, prop::bool::weighted(0.2)),
            ],
        )
    };
    let shapes = prop_oneof![
        4 => (1..40_usize, prop::collection::vec(level(5), 0..4)),
        2 => (1..4_usize, prop::collection::vec(level(2), 6..=8)),
        1 => (1..3_usize, prop::collection::vec(level(9000), 1..2)),
        1 => (3000..20000_usize, prop::collection::vec(level(3), 0..2)),
    ];
    let cases = (
        prop::sample::select(&OPS[..]),
        shapes,
        [0..9_usize, 0..9],
        prop::bool::weighted(0.2),
        any::<bool>(),
    );
    let outcome = runner(runtime, 120).run(
        &cases,
        |((op, unit), (elements, plan), leads, inside, blocking)| {
            let row = elements * unit;
            let mut levels = Vec::new();
            let mut spans = [row; 2];
            let mut starts = leads.map(|lead| lead * unit);
            let mut pairs = vec![(0, 0)];
            for (count, sides) in plan {
                // Adds this level to one side, and returns its signed stride. Side 0 is local.
                let mut add_level = |side: usize| {
                    let stride = spans[side] + sides[side].0 * unit;
                    let backwards = sides[side].1;
                    spans[side] += stride * (count - 1);
                    starts[side] += if backwards { stride * (count - 1) } else { 0 };
                    if backwards {
                        -(stride as isize)
                    } else {
                        stride as isize
                    }
                };
                let local = add_level(0);
                let remote = add_level(1);
                levels.push(Level {
                    count,
                    local,
                    remote,
                });
                pairs = (0..count as isize)
                    .flat_map(|at| {
                        pairs
                            .iter()
                            .map(move |(l, r)| (l + at * local, r + at * remote))
                    })
                    .collect();
            }
            let pairs: Vec<_> = pairs
                .iter()
                .map(|(l, r)| {
                    (
                        starts[0].wrapping_add_signed(*l),
                        starts[1].wrapping_add_signed(*r),
                    )
                })
                .collect();
            let target = if inside {
                at(&memory, world.member(), ROOM)
            } else {
                at(&memory, next(&world), 0)
            };
            compare(runtime, op, row, &pairs, target, inside, |local, handle| {
                let local = (local + starts[0]) as *mut u8;
                let shape = Shape {
                    row,
                    levels: &levels,
                };
                // SAFETY: `compare` keeps the buffer until the handle is complete.
                unsafe {
                    runtime.transfer(
                        op,
                        local,
                        target.rank,
                        target.address + starts[1],
                        shape,
                        (!blocking).then_some(handle),
                    )
                }
                .unwrap();
            });
            Ok(())
        },
    );
    outcome.unwrap();
    memory.free().unwrap();
}

pub fn vector(runtime: &Runtime) {
    let world = runtime.world();
    let memory = zeroed(&world, 2 * ROOM);
    let sizes = prop_oneof![4 => (1..9_usize, 0..50_usize), 1 => (1..2_usize, 4000..9000_usize), 1 => (4000..9000_usize, 1..4_usize)];
    let cases = (
        prop::sample::select(&OPS[..]),
        sizes,
        0..999_usize,
        prop::bool::weighted(0.2),
    );
    let outcome =
        runner(runtime, 40).run(&cases, |((op, unit), (elements, count), seed, inside)| {
            let row = elements * unit;
            // Integer sums may name a cell twice, because the order of the sums cannot change the
            // result.
            let cells = if matches!(op, Op::Accumulate(Scale::I32(_) | Scale::I64(_))) {
                count / 2 + 1
            } else {
                count + 3
            };
            let pairs: Vec<_> = (0..count)
                .map(|index| {
                    (
                        (count - index) * row,
                        (index * 10007 + seed) % cells * (row + unit),
                    )
                })
                .collect();
            let target = if inside {
                at(&memory, world.member(), ROOM)
            } else {
                at(&memory, next(&world), 0)
            };
            compare(runtime, op, row, &pairs, target, inside, |local, handle| {
                let (local, remote): (Vec<_>, Vec<_>) = pairs
                    .iter()
                    .map(|(here, there)| (local + here, target.address + there))
                    .unzip();
                let cut = if inside { 0 } else { count / 3 };
                let lists = [0..cut, cut..count].map(|part| IoVector {
                    bytes: row,
                    local: &local[part.clone()],
                    remote: &remote[part],
                });
                // SAFETY: `compare` keeps the buffer until the handle is complete.
                unsafe { runtime.transfer_vectors(op, target.rank, &lists, Some(handle)) }.unwrap();
            });
            Ok(())
        });
    outcome.unwrap();

    // One list may reach into several allocations.
    let other = zeroed(&world, 64);
    let first = at(&memory, next(&world), 8);
    let second = at(&other, next(&world), 8);
    let values = [5_i64, 6, 7];
    let local = [0, 1, 2].map(|index| &raw const values[index] as usize);
    let list = IoVector {
        bytes: 8,
        local: &local,
        remote: &[second.address, first.address, second.address + 8],
    };
    // SAFETY: the call blocks.
    unsafe { runtime.transfer_vectors(Op::Put, first.rank, &[list], None) }.unwrap();
    assert_eq!((first.word(), second.get::<i64>(2)), (6, vec![5, 7]));
    other.free().unwrap();
    memory.free().unwrap();
}

/// Large and small operations take different paths, and neither kind may overtake the other.
pub fn large_then_small(runtime: &Runtime) {
    const WORDS: usize = 300_000;
    let world = runtime.world();
    let memory = zeroed(&world, WORDS * 8);
    let all = at(&memory, next(&world), 0);
    let last = at(&memory, next(&world), WORDS * 8 - 8);
    for round in 1..5_i64 {
        last.put(&[-1_i64]);
        all.put(&vec![round; WORDS]);
        last.add(&[10]);
        all.add(&vec![100; WORDS]);
        assert_eq!(
            last.update(rma_engine::Rmw::FetchAdd(1000_i64)),
            round + 110
        );
        last.add(&[5]);
        let words = all.get::<i64>(WORDS);
        assert!(words[..WORDS - 1].iter().all(|&word| word == round + 100));
        assert_eq!(words[WORDS - 1], round + 1115);
    }
    memory.free().unwrap();
}
