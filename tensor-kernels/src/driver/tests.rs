//! Every instruction set of this processor, against sums written out.

use super::*;
use fastrand::Rng;

/// Small whole numbers, so that sums are exact in any order.
fn number<T: Number>(random: &mut Rng) -> T {
    let mut part = || num_traits::cast(random.i32(-3..=3)).unwrap();
    T::from_parts(part(), part())
}

struct Operand<T> {
    cells: Vec<T>,
    first: usize,
    /// In elements, for each index.
    strides: Vec<isize>,
}

/// Lays the indices that the operand has out in a random order, with some gaps and reversals.
fn operand<T: Number>(random: &mut Rng, lens: &[usize], has: impl Fn(usize) -> bool) -> Operand<T> {
    let mut order: Vec<_> = (0..lens.len()).filter(|&index| has(index)).collect();
    random.shuffle(&mut order);
    let mut strides = vec![0; lens.len()];
    let mut size = if random.u8(..8) == 0 { 2 } else { 1 };
    let mut first = 0;
    for index in order {
        strides[index] = size as isize;
        if random.u8(..10) == 0 {
            strides[index] *= -1;
            first += size * lens[index].saturating_sub(1);
        }
        size *= lens[index].max(1) + usize::from(random.u8(..5) == 0);
    }
    let cells = (0..size).map(|_| number(random)).collect();
    Operand {
        cells,
        first,
        strides,
    }
}

/// Each of `indices` is the names of the operands that have the index, and the index's length.
fn compare<T: Number + std::fmt::Debug>(arch: Arch, random: &mut Rng, indices: &[(&str, usize)]) {
    let lens: Vec<_> = indices.iter().map(|&(_, len)| len).collect();
    let holders: Vec<_> = indices.iter().map(|&(holders, _)| holders).collect();
    let a = operand::<T>(random, &lens, |index| holders[index].contains('a'));
    let b = operand::<T>(random, &lens, |index| holders[index].contains('b'));
    let mut c = operand::<T>(random, &lens, |index| holders[index].contains('c'));
    let has_b = holders.iter().any(|names| names.contains('b')) || random.bool();
    let conjugates_a = random.bool();
    let conjugates_b = random.bool();
    let alpha = number::<T>(random);
    let beta = if random.bool() {
        T::zero()
    } else {
        number(random)
    };
    let loops = |unit: usize| {
        Vec::from_iter((0..lens.len()).map(|index| Loop {
            len: lens[index],
            a: a.strides[index] * unit as isize,
            b: b.strides[index] * unit as isize,
            c: c.strides[index] * unit as isize,
        }))
    };
    let walk = |loops: Vec<Loop>, visit: &mut dyn FnMut([usize; 3])| {
        let mut more = trips(&loops) != 0;
        let mut walk = Walk::new(loops);
        while more {
            visit([
                a.first.wrapping_add_signed(walk.offsets.a),
                b.first.wrapping_add_signed(walk.offsets.b),
                c.first.wrapping_add_signed(walk.offsets.c),
            ]);
            more = walk.advance();
        }
    };
    let mut expected = c.cells.clone();
    let mut kept = loops(1);
    kept.retain(|each| !each.is_summed());
    walk(kept, &mut |[_, _, cell]| {
        expected[cell] *= beta;
        if beta.is_zero() {
            c.cells[cell] = T::zero() / T::zero();
        }
    });
    walk(loops(1), &mut |[left, right, cell]| {
        let right = b.cells[right].conjugate_if(conjugates_b);
        let right = if has_b { right } else { T::one() };
        expected[cell] += alpha * a.cells[left].conjugate_if(conjugates_a) * right;
    });
    let factor = |operand: &Operand<T>, conjugated| Factor {
        start: operand.cells.as_ptr().wrapping_add(operand.first),
        conjugated,
    };
    let task = Task {
        loops: loops(size_of::<T>()),
        alpha,
        a: factor(&a, conjugates_a),
        b: has_b.then(|| factor(&b, conjugates_b)),
        beta,
        c: c.cells.as_mut_ptr().wrapping_add(c.first),
    };
    // SAFETY: each operand was laid out for these loops.
    unsafe { contract_with(arch, task.clone()) };
    assert!(c.cells == expected, "{arch:?}: {task:?}");
}

fn compare_everywhere(seed: u64, indices: &[(&str, usize)]) {
    let arches = [
        Some(Arch::new()),
        Some(Arch::Scalar),
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::try_new().map(Arch::V3),
    ];
    let mut random = Rng::with_seed(seed);
    for arch in arches.into_iter().flatten() {
        let types = [
            compare::<f32>,
            compare::<f64>,
            compare::<Complex32>,
            compare::<Complex64>,
        ];
        types[random.usize(..4)](arch, &mut random, indices);
    }
}

#[test]
fn random_loops() {
    const HOLDERS: [&str; 13] = [
        "ab", "ac", "bc", "ab", "ac", "bc", "ab", "ac", "bc", "abc", "a", "b", "c",
    ];
    for seed in 0..1500 {
        let mut random = Rng::with_seed(seed);
        let count = random.usize(..=6);
        let longest = [1, 9000, 300, 70, 24, 13, 9][count];
        let index = |_| {
            let len = if random.u8(..60) == 0 {
                0
            } else {
                random.usize(1..=longest)
            };
            (HOLDERS[random.usize(..HOLDERS.len())], len)
        };
        compare_everywhere(seed, &Vec::from_iter((0..count).map(index)));
    }
}

#[test]
fn loops_of_several_blocks_tiles_and_runs() {
    let cases: [&[(&str, usize)]; 11] = [
        &[("ac", 300), ("ab", 19)],
        &[("ac", 24), ("ab", 300)],
        &[("ac", 300), ("bc", 70), ("ab", 410)],
        &[("ac", 5000), ("bc", 7), ("ab", 60)],
        &[("ac", 9), ("bc", 40), ("bc", 45), ("ab", 30)],
        &[("ac", 1700), ("bc", 1600), ("ab", 2)],
        &[("ac", 5), ("bc", 11), ("ab", 90), ("ab", 110)],
        &[("abc", 40), ("ab", 9000)],
        &[("ac", 700), ("ac", 300)],
        &[("ac", 600), ("ab", 300)],
        &[("ab", 300), ("ab", 500)],
    ];
    for (case, indices) in (0..).zip(cases) {
        for round in 0..4 {
            compare_everywhere(10 * case + round, indices);
        }
    }
}
