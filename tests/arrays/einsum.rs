//! `einsum` on global and on local arrays, against sums written out.

use crate::random::{Number, Random};
use crate::refusals::refused;
use ga_core::ndarray::indices;
use ga_core::prelude::*;
use ga_core::{Equation, Float, Result};

/// The terms of an equation. The letters in the terms are the first letters of the alphabet.
pub struct Terms {
    pub operands: Vec<String>,
    pub result: String,
}

pub fn pick<V: Clone>(term: &str, by_letter: &[V]) -> Vec<V> {
    let entry = |letter: u8| by_letter[usize::from(letter - b'a')].clone();
    term.bytes().map(entry).collect()
}

impl Terms {
    /// Operands of up to four axes, which now and then repeat a letter.
    pub fn random(random: &mut Random, operands: usize, letters: usize) -> Terms {
        let mut term = |_| {
            let mut axes = random.shuffled(letters);
            axes.truncate(if random.one_in(12) {
                0
            } else {
                1 + random.below(4)
            });
            if axes.len() > 1 && random.one_in(5) {
                let from = random.below(axes.len());
                let to = random.below(axes.len());
                axes[to] = axes[from];
            }
            String::from_iter(axes.iter().map(|&axis| char::from(b'a' + axis as u8)))
        };
        let operands = Vec::from_iter((0..operands).map(&mut term));
        let all = random
            .shuffled(letters)
            .into_iter()
            .map(|axis| char::from(b'a' + axis as u8));
        let used = all.filter(|&letter| operands.concat().contains(letter));
        let result = used.filter(|_| !random.one_in(3)).take(4).collect();
        Terms { operands, result }
    }

    pub fn spec(&self) -> String {
        format!("{}->{}", self.operands.join(","), self.result)
    }

    /// `lens` has the length of each letter.
    pub fn evaluate<T: Float>(&self, lens: &[usize], operands: &[ArrayD<T>]) -> ArrayD<T> {
        let mut result = ArrayD::zeros(pick(&self.result, lens));
        let is_used = |letter| self.operands.concat().contains(letter);
        let lens = ('a'..)
            .zip(lens)
            .map(|(letter, &len)| if is_used(letter) { len } else { 1 });
        for index in indices(Vec::from_iter(lens)) {
            let factors = self.operands.iter().zip(operands);
            let product = factors.fold(T::one(), |product, (term, operand)| {
                product * operand[&pick(term, index.slice())[..]]
            });
            result[&pick(&self.result, index.slice())[..]] += product;
        }
        result
    }
}

fn compare<T: Number + Float>(world: &Group, random: &mut Random) -> Result<()> {
    let letters = 1 + random.below(5);
    let count = [1, 1, 2, 2, 3, 3, 4, 6][random.below(8)];
    let terms = Terms::random(random, count, letters);
    let longest = [40, 16, 8, 5, 4][letters - 1];
    let len = |_| {
        if random.one_in(40) {
            0
        } else {
            1 + random.below(longest)
        }
    };
    let lens = Vec::from_iter((0..letters).map(len));
    let spec = terms.spec();

    let mut globals = Vec::new();
    let mut models = Vec::new();
    for term in &terms.operands {
        let mut shape = pick(term, &lens);
        shape.reverse();
        let pair = random.pair::<T, _>(world, IxDyn(&shape))?;
        models.push(pair.model.reversed_axes());
        globals.push(pair.global);
    }
    let views = Vec::from_iter(globals.iter().map(|global| global.t()));
    let expected = terms.evaluate(&lens, &models);

    let local: ArrayD<T> = einsum(&spec, Vec::from_iter(&models))?;
    assert_eq!(local, expected, "{spec}");
    let made: GlobalArrayD<T> = einsum(&spec, Vec::from_iter(&views))?;
    assert_eq!(made.to_array()?, expected, "{spec}");

    let alpha = random.number::<T>();
    let conjugates = Vec::from_iter(views.iter().map(|view| view.conj()));
    let mut sum = random.operand::<T>(world, expected.shape())?;
    sum.with(|patch, mut model| {
        let mut local = model.to_owned().reversed_axes();
        local
            .view_mut()
            .reversed_axes()
            .add_einsum(&spec, alpha, Vec::from_iter(&models))?;
        assert_eq!(local.t(), &expected * alpha + &model, "{spec}");
        model.scaled_add(alpha, &expected.mapv(T::conjugate));
        patch.add_einsum(&spec, alpha, Vec::from_iter(&conjugates))
    })?;
    sum.pair.check();
    Ok(())
}

pub fn any_equations(world: &Group, random: &mut Random) -> Result<()> {
    [compare::<f64>, compare::<Complex64>][random.below(2)](world, random)
}

pub fn each_way_to_call(world: &Group, _: &mut Random) -> Result<()> {
    let local = array![[1.0, 2.0], [3.0, 4.0]];
    let a = GlobalArray::from_array(world, &local)?;
    let row = a.slice(s![1, ..])?;
    let y: GlobalArray1<f64> = einsum("ij,kj,k->i", (&a, &a.t(), &row))?;
    assert_eq!(y.to_array()?, local.dot(&local).dot(&local.row(1)));
    let trace: GlobalArray<f64, Ix0> = einsum("ab,bc,cd,de,ef,fa->", (&a, &a, &a, &a, &a, &*a))?;
    assert_eq!(trace.get_element(())?, 24_041.0);

    let mut c = GlobalArray::from_elem(world, 2, f64::NAN)?;
    c.contract("ii,ji->j", 2.0, &a, &a, 0.0)?;
    assert_eq!(c.to_array()?, array![18.0, 38.0]);
    let mut out = array![f64::NAN, f64::NAN];
    Equation::parse("ii,ji->j")?.apply(2.0, (local.view(), &*local), 0.0, &mut out)?;
    assert_eq!(out, array![18.0, 38.0]);

    let infinite = array![[Complex64::new(f64::INFINITY, 1.0)]];
    let mut sum: Array2<Complex64> = einsum("ij->ji", &infinite)?;
    sum.add_einsum("ij->ij", Complex64::ONE, &infinite)?;
    assert_eq!(sum[[0, 0]], Complex64::new(f64::INFINITY, 2.0));

    // Visiting every product of three elements would take hours. So `einsum` must first sum over
    // `j` and over `k` separately, which is quick.
    let long = GlobalArray::from_elem(world, 100_000, 1.0)?;
    let square: GlobalArray1<f64> = einsum("i,j,k->i", (&long, &long, &long))?;
    assert_eq!(square.get_element(7)?, 1e10);
    Ok(())
}

pub fn refusals(world: &Group, _: &mut Random) -> Result<()> {
    let local = Array2::<f64>::ones((2, 3));
    let a = GlobalArray::from_array(world, &local)?;
    for (spec, phrase) in [
        ("ij,jk", "is not of the form"),
        ("ij->i", "names 1 operands, but there are 2"),
        ("...j,ij->i", "has '.' where an index"),
        ("ij,ij->ii", "repeats the index 'i' in the result"),
        (
            "ii,ij->j",
            "'i' of \"ii,ij->j\" has length 2 in the first factor but 3",
        ),
        ("ij,ij->ij", "has a result of 2 axes, but its type has 1"),
    ] {
        refused(einsum::<GlobalArray1<f64>>(spec, (&a, &a)), phrase);
        refused(einsum::<Array1<f64>>(spec, (&local, &local)), phrase);
    }
    let eight = einsum::<GlobalArrayD<f64>>("ab,cd,ef,gh->abcdefgh", vec![&a; 4]);
    refused(eight, "at most 7 axes");
    let thirteen = format!("{}->", ["ij"; 13].join(","));
    refused(
        einsum::<Array0<f64>>(&thirteen, vec![&local; 13]),
        "more than 12 operands",
    );
    let one = array![1.0];
    let huge = one.broadcast(1 << 40).unwrap();
    refused(einsum::<Array2<f64>>("i,j->ij", (huge, huge)), "overflows");
    if world.size() > 1 {
        let spec = ["ij->i", "ij-i"][world.rank().min(1)];
        refused(einsum::<GlobalArray1<f64>>(spec, &a), "the ranks disagree");
    }
    Ok(())
}
