//! `contract`, against sums written out.

use crate::random::{Number, Random};
use crate::refusals::refused;
use crate::tensors::narrower;
use ga_core::prelude::*;
use ga_core::{Float, Result};

/// Calls `visit` for each term of the sum, with the term's offsets in the three row-major operands.
/// `letters` has each letter's length, and the letter's step in each operand.
fn each_term(
    letters: &[(usize, [usize; 3])],
    mut at: [usize; 3],
    visit: &mut dyn FnMut([usize; 3]),
) {
    let [(len, step), later @ ..] = letters else {
        return visit(at);
    };
    for _ in 0..*len {
        each_term(later, at, visit);
        at = [at[0] + step[0], at[1] + step[1], at[2] + step[2]];
    }
}

/// `lens` has the length of each letter from `a` on.
fn compare<T: Number + Float>(
    world: &Group,
    random: &mut Random,
    terms: [&str; 3],
    lens: &[usize],
) -> Result<()> {
    let pick = |term: &str, of: &[usize]| -> Vec<_> {
        term.bytes()
            .map(|letter| of[usize::from(letter - b'a')])
            .collect()
    };
    let shapes = terms.map(|term| pick(term, lens));
    let stored = match random.one_in(5) {
        true => narrower(random, &shapes[1], 0),
        false => shapes[1].clone(),
    };
    let mut operand = |shape| random.operand::<T>(world, shape);
    let mut a = operand(&shapes[0])?;
    let mut b = operand(&stored)?;
    let mut c = operand(&shapes[2])?;
    let alpha = random.number::<T>();
    let beta = if random.one_in(3) {
        T::of(0, 0)
    } else {
        random.number()
    };
    let spec = format!("{},{}->{}", terms[0], terms[1], terms[2]);
    a.with(|a, left| {
        b.with(|b, right| {
            c.with(|c, mut model| {
                let right = right.broadcast(&shapes[1][..]).unwrap();
                let left = left.flatten().to_vec();
                let right = right.flatten().to_vec();
                let mut sums = vec![T::of(0, 0); model.len()];
                let steps = Vec::from_iter((b'a'..).zip(lens).map(|(letter, &len)| {
                    let step = |term: &str| match term.split_once(letter as char) {
                        Some((_, later)) => pick(later, lens).iter().product(),
                        None => 0,
                    };
                    (len, terms.map(step))
                }));
                each_term(&steps, [0; 3], &mut |[i, j, k]| {
                    sums[k] += left[i] * right[j]
                });
                (model.iter_mut().zip(sums)).for_each(|(x, sum)| *x = alpha * sum + beta * *x);
                c.contract(&spec, alpha, a, &*b.broadcast(&shapes[1][..])?, beta)
            })
        })
    })?;
    c.pair.check();
    Ok(())
}

pub fn any_indices(world: &Group, random: &mut Random) -> Result<()> {
    let mut terms = [const { String::new() }; 3];
    let count = 1 + random.below(6);
    let mut lens = Vec::new();
    for letter in ('a'..).take(count) {
        let holders: &[usize] = [
            &[0, 1][..],
            &[0, 2],
            &[1, 2],
            &[0, 1],
            &[0, 2],
            &[1, 2],
            &[0, 1, 2],
            &[0],
            &[1],
        ][random.below(9)];
        for &holder in holders {
            terms[holder].insert(random.below(terms[holder].len() + 1), letter);
        }
        lens.push(if random.one_in(40) {
            0
        } else {
            1 + random.below([90, 40, 14, 8, 6, 5][count - 1])
        });
    }
    let compare = [
        compare::<f32>,
        compare::<f64>,
        compare::<Complex32>,
        compare::<Complex64>,
    ];
    compare[random.below(4)](world, random, terms.each_ref().map(String::as_str), &lens)
}

/// Makes each operand in turn by far the largest. The largest operand stays in place, and is cut
/// into several tiles.
pub fn any_shapes(world: &Group, random: &mut Random) -> Result<()> {
    // Every rank computes the whole model, which is slow. So jobs of many ranks run only the small
    // cases.
    if world.size() > 4 {
        return Ok(());
    }
    let (terms, lens): ([&str; 3], &[usize]) = [
        (["ab", "ac", "bc"], &[20_000, 3, 2][..]),
        (["ab", "b", "a"], &[3, 40_000]),
        (["a", "ab", "b"], &[90, 1200]),
        (["ab", "cbd", "cad"], &[2, 9, 70, 80]),
        (["abcd", "deb", "cea"], &[9, 12, 11, 30, 3]),
        (["abc", "acd", "abd"], &[3, 60, 300, 2]),
    ][random.below(6)];
    compare::<f64>(world, random, terms, lens)
}

/// The result has many tiles, each of which is accumulated while the next is computed.
pub fn many_accumulated_tiles(world: &Group, random: &mut Random) -> Result<()> {
    let columns = Layout::new((400, 150)).chunks((400, 0));
    let a = GlobalArray::from_shape_fn(world, columns, |(i, k)| ((i * k) % 7) as f64)?;
    let x = random.pair::<f64, _>(world, Ix1(150))?;
    let mut y = GlobalArray::from_elem(
        world,
        Layout::new(400).block_cyclic(65 + random.below(9)),
        f64::NAN,
    )?;
    y.contract("ik,k->i", 1.0, &a, &x.global, 0.0)?;
    assert_eq!(y.to_array()?, a.to_array()?.dot(&x.model));
    Ok(())
}

pub fn refusals(world: &Group, _: &mut Random) -> Result<()> {
    let a = GlobalArray::from_elem(world, (2, 3), 1.0)?;
    let mut c = GlobalArray::from_elem(world, (2, 2), 5.0)?;
    for (spec, phrase) in [
        ("ik,jk", "is not of the form"),
        ("ik,jk,l->ij", "names 3 operands, but there are 2"),
        ("ik,jk->ii", "repeats the index 'i'"),
        ("ik,jk->il", "the index 'l' in the result alone"),
        (
            "ik,j->ij",
            "gives the indices \"j\" to an operand of shape [2, 3]",
        ),
        ("ik,kj->ij", "expected [3, 3], found [2, 3]"),
    ] {
        refused(c.contract(spec, 1.0, &a, &a, 0.0), phrase);
    }
    if world.size() > 1 {
        let spec = ["ik,jk->ij", "ik,jk->ji"][world.rank().min(1)];
        refused(c.contract(spec, 1.0, &a, &a, 0.0), "the ranks disagree");
    }
    c.contract("ik, jk -> ij", 1.0, &a, &a, 1.0)?;
    assert_eq!(c.sum()?, 32.0);
    Ok(())
}
