//! Constructors, conjugated views, chains of views, and where errors say that they arose.

use crate::random::Random;
use crate::refusals::refused;
use ga_core::prelude::*;
use ga_core::{Error, Result};

pub fn conjugates(world: &Group, random: &mut Random) -> Result<()> {
    let m = 1 + random.below(9);
    let k = 1 + random.below(300);
    let n = 1 + random.below(9);
    let a = random.pair::<Complex64, _>(world, Ix2(k, m))?;
    let b = random.pair::<Complex64, _>(world, Ix2(k, n))?;
    let a_model = &a.model;
    let b_model = &b.model;
    let a = &a.global;
    let b = &b.global;
    let conj = |model: &Array2<Complex64>| model.mapv(|z| z.conj());
    let expected = conj(a_model).t().dot(b_model);
    assert_eq!(a.adjoint().to_array()?, conj(a_model).t());
    assert_eq!(a.conj().duplicate()?.to_array()?, conj(a_model));
    assert_eq!(a.adjoint().matmul(b)?.to_array()?, expected);
    let mut c = GlobalArray::from_array(world, &expected)?;
    c.contract("ki,kj->ij", 1.0.into(), &a.conj(), &b.conj(), 2.0.into())?;
    assert_eq!(
        c.to_array()?,
        conj(&a_model.t().dot(b_model)) + &expected + &expected
    );
    let mut y = GlobalArray::zeros(world, m)?;
    y.gemv(1.0.into(), &a.adjoint(), &b.slice(s![.., 0])?, 0.0.into())?;
    assert_eq!(y.to_array()?, expected.column(0));

    let first = a.slice(s![.., 0])?;
    let other = b.slice(s![.., 0])?;
    assert_eq!(world.dots(&[(a, a), (b, b)])?, [a.dot(a)?, b.dot(b)?]);
    assert_eq!(world.conj_dots(&[(&first, &other)])?, [expected[(0, 0)]]);
    assert!(world.dots::<f64, Ix1>(&[])?.is_empty());
    Ok(())
}

pub fn constructors_and_chains(world: &Group, random: &mut Random) -> Result<()> {
    let values = random.values::<f64, _>(Ix4(2, 3, 4, 5));
    let own = &values * f64::from(world.rank() == 0);
    let mut t: GlobalArray4<f64> = GlobalArray::from_array(world, &own.t())?;
    assert_eq!(t.to_array()?, values.t());
    let view = t
        .slice(s![1.., .., .., ..])?
        .permuted_axes([3, 2, 1, 0])?
        .index_axis(Axis(0), 1)?
        .t();
    assert_eq!(view.to_array()?, values.slice(s![1, .., .., 1..]).t());
    let mut part = t
        .t_mut()
        .slice_move(s![1, .., .., 1..])?
        .permuted_axes_move([1, 0, 2])?
        .t_move();
    part.fill(0.0)?;
    assert_eq!(
        t.sum()?,
        values.sum() - values.slice(s![1, .., .., 1..]).sum()
    );
    let eye = GlobalArray2::<f32>::eye(world, 4)?;
    assert_eq!((eye.to_array()?, eye.mean()?), (Array2::eye(4), 0.25));
    refused(eye.slice(s![..0, ..])?.mean(), "has no mean");
    Ok(())
}

/// Checks that `$outcome` is an error whose message names `$call`, this file, and the line on which
/// the macro is used.
macro_rules! arises_in {
    ($call:literal, $outcome:expr) => {
        refused(
            $outcome,
            &format!(" in {} at {}:{}:", $call, file!(), line!()),
        )
    };
}

#[rustfmt::skip]
pub fn origins(world: &Group, _: &mut Random) -> Result<()> {
    let t = GlobalArray4::<f64>::zeros(world, (2, 2, 3, 3))?;
    let mut r = GlobalArray4::<f64>::zeros_like(&t)?;
    let mut f = GlobalArray2::<f64>::zeros(world, (3, 3))?;
    arises_in!("contract", r.contract("ijac,cb->iajb", 1.0, &t, &f, 0.0));
    let swapped = r.contract("ijac,cb->iajb", 1.0, &t, &f, 0.0);
    assert!(matches!(swapped, Err(Error::ShapeMismatch { .. })));
    refused(swapped, "the index 'a' of \"ijac,cb->iajb\" has length 3 in the first factor but 2 in the result");
    arises_in!("get", f.get(s![3, ..]));
    arises_in!("slice", f.t().slice(s![..4, ..]));
    arises_in!("put", f.put(s![0, ..], &array![1.0]));
    arises_in!("gather", f.gather(&[(0, 3)]));
    arises_in!("permuted_axes", f.permuted_axes([0, 0]));
    arises_in!("inverse", f.inverse());
    arises_in!("load_from", f.load_from("no/such.npy"));
    arises_in!("zeros", GlobalArray2::<f64>::zeros(world, (1 << 40, 1 << 40)));
    arises_in!("from_triplets", SparseMatrix::from_triplets(world, (1, 1), [(world.rank() + 1, 0, 1.0)]));
    arises_in!("get_into", world.scope(|scope| scope.get_into(&f, s![0, 3..4], ArrayViewMut::from(&mut [])).map(drop)));
    t.local(|_| arises_in!("get_element", f.get_element((3, 0))))?;
    assert_eq!(f.get(s![3, ..]), f.get(s![3, ..]));
    Ok(())
}
