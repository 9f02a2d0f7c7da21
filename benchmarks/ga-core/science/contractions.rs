//! Contractions of many shapes, each beside its bound.
//!
//! The bound is the longer of two times: that of its flops at the rate of a square `gemm`, and that of
//! reading each factor and writing the result once.

use crate::race;
use ga_core::Result;
use ga_core::prelude::*;

/// Each equation, with the length of its indices as groups of letters.
const ROWS: &[(&str, &[(&str, usize)])] = &[
    ("acbd,ijcd->ijab", ORBITALS),
    ("lckd,ilda->akci", ORBITALS),
    ("kdac,id->akci", ORBITALS),
    ("kcad,kd->ac", ORBITALS),
    ("ij,ij->j", &[("i", 500_000), ("j", 40)]),
    ("kb,kb->b", &[("k", 3), ("b", 600_000)]),
    ("ij,k->i", &[("ijk", 3000)]),
    ("kdac,ijcd->ijak", ORBITALS),
    ("kdac,ikcd->ia", ORBITALS),
    ("kdac,kd->ac", ORBITALS),
    ("iacb,jc->ijab", ORBITALS),
    ("akic,kjcb->ijab", ORBITALS),
    ("ac,ijcb->ijab", ORBITALS),
    ("kcld,ijcd->klij", ORBITALS),
    ("klij,klab->ijab", ORBITALS),
    ("ia,jb->ijab", ORBITALS),
    ("pi,pqrs->iqrs", &[("ipqrs", 80)]),
    ("qi,pqrs->pirs", &[("ipqrs", 80)]),
    ("si,pqrs->pqri", &[("ipqrs", 80)]),
    ("pqrs,rs->pq", &[("pqrs", 80)]),
    ("prqs,rs->pq", &[("pqrs", 80)]),
    ("ijda,kdbc->ijkabc", &[("ijk", 8), ("abcd", 40)]),
    ("ki,jk->ij", &[("ijk", 1500)]),
    ("ki,kj->ij", &[("k", 2_000_000), ("ij", 8)]),
    ("ik,kj->ij", &[("i", 2_000_000), ("jk", 8)]),
    ("i,j->ij", &[("ij", 4000)]),
    ("ij,ij->ij", &[("ij", 3000)]),
    ("ij,ji->", &[("ij", 3000)]),
    ("bik,bkj->bij", &[("b", 1000), ("ijk", 64)]),
    ("bik,bkj->bij", &[("b", 500_000), ("ijk", 3)]),
    ("ikb,kjb->ijb", &[("b", 100_000), ("ijk", 8)]),
    ("abcd->dbca", &[("abcd", 60)]),
];

const REPEATS: usize = 7;

const ORBITALS: &[(&str, usize)] = &[("ijkl", 10), ("abcd", 106)];

/// The time of one multiplication and addition in a product of two square matrices.
pub fn seconds_per_product(world: &Group) -> Result<f64> {
    const SIDE: usize = 2048;
    let a = GlobalArray::from_elem(world, (SIDE, SIDE), 1.0)?;
    let mut square = a.duplicate()?;
    let [seconds] = race(world, REPEATS, [&mut || square.gemm(1.0, &a, &a, 0.0)])?;
    Ok(seconds / (SIDE as f64).powi(3))
}

/// `ONLY` in the environment picks the rows whose equations it lists.
pub fn all(world: &Group) -> Result<()> {
    let seconds_per_product = seconds_per_product(world)?;
    if world.rank() == 0 {
        println!("square gemm: {:.0} GFLOP/s", 2e-9 / seconds_per_product);
    }
    let only = std::env::var("ONLY").ok();
    for &(spec, lengths) in ROWS {
        let is_wanted = match &only {
            Some(only) => only.split(' ').any(|wanted| wanted == spec),
            None => true,
        };
        if is_wanted {
            one_row(world, spec, lengths, seconds_per_product)?;
        }
    }
    Ok(())
}

fn one_row(
    world: &Group,
    spec: &str,
    lengths: &[(&str, usize)],
    seconds_per_product: f64,
) -> Result<()> {
    let len_of = |letter| {
        let group = lengths.iter().find(|(letters, _)| letters.contains(letter));
        let &(_, len) = group.expect("a length");
        len
    };
    let shape_of = |term: &str| Vec::from_iter(term.chars().map(len_of));
    let equation = ga_core::Equation::parse(spec)?;
    let terms = equation.operands();
    let factors = terms
        .iter()
        .map(|term| GlobalArray::from_elem(world, shape_of(term), 1.0));
    let factors = factors.collect::<Result<Vec<_>>>()?;
    let mut result = GlobalArray::zeros(world, shape_of(equation.result()))?;
    let mut filled = result.duplicate()?;

    let mut contract = || match &factors[..] {
        [a, b] => result.contract(spec, 1.0, a, b, 0.0),
        // The repeats together add the factor once.
        _ => result.add_einsum(spec, 1.0 / REPEATS as f64, &factors[0]),
    };
    let mut pass_over_operands = || {
        for factor in &factors {
            factor.sum()?;
        }
        filled.fill(1.0)
    };
    let [seconds, pass] = race(world, REPEATS, [&mut contract, &mut pass_over_operands])?;

    let letters = || ('a'..='z').filter(|&letter| spec.contains(letter));
    let is_summed = |letter: &char| !equation.result().contains(*letter);
    let terms_of_a_sum: usize = letters().filter(is_summed).map(len_of).product();
    let (least, _) = result.min()?;
    let (greatest, _) = result.max()?;
    for found in [least, greatest] {
        assert!(
            (found / terms_of_a_sum as f64 - 1.0).abs() < 1e-12,
            "{spec}"
        );
    }
    // An index of one operand alone needs no multiplications.
    let is_shared = |letter: &char| spec.matches(*letter).count() > 1;
    let products: usize = letters().filter(is_shared).map(len_of).product();
    let flops = products as f64 * seconds_per_product;
    if world.rank() == 0 {
        let limit = if flops > pass { "flops" } else { "a pass" };
        let bound = flops.max(pass);
        let lengths = Vec::from_iter(
            lengths
                .iter()
                .map(|(letters, len)| format!("{letters} {len}")),
        );
        println!(
            "{spec:<18} {:<22} {:8.2} ms, {:5.2} times {limit}",
            lengths.join(", "),
            1e3 * seconds,
            seconds / bound
        );
    }
    Ok(())
}
