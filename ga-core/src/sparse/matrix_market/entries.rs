//! Parses the lines that hold entries.

use super::banner::Banner;
use super::lines::Line;
use crate::Element;
use crate::files::Value;
use num_complex::Complex64;
use sprs::num_kinds::{Pattern, PrimitiveKind};
use sprs::num_matrixmarket::{MatrixMarketConjugate, MatrixMarketRead};

/// An entry, whose indices count from 0.
pub(super) struct Triplet<V> {
    pub row: usize,
    pub column: usize,
    pub value: V,
}

/// The entries of `lines`, followed by the mirror images that the file's symmetry implies.
///
/// It is `None` if any line holds no valid entry.
pub(super) fn parse(banner: &Banner, lines: &[Line]) -> Option<Vec<Triplet<Value>>> {
    // `sprs` gets the lines as a small file of their own. That file claims no symmetry and the largest
    // possible shape, which leaves the mirroring and the check of the indices to us.
    let field = banner.field.as_str();
    let side = usize::MAX;
    let mut file = format!("%%MatrixMarket matrix coordinate {field} general\n");
    file += &format!("{side} {side} {}\n", lines.len());
    for line in lines {
        file += &line.text;
    }
    let mut triplets = match field {
        "real" => parse_as(&file, |&x: &f64| Value::Parts([x, 0.0]))?,
        "integer" => parse_as(&file, |&x: &i64| Value::Integer(x.into()))?,
        "complex" => parse_as(&file, |z: &Complex64| Value::Parts([z.re, z.im]))?,
        _ => parse_as(&file, |_: &Pattern| Value::Integer(1))?,
    };
    if banner.symmetry != "general" {
        for at in 0..triplets.len() {
            let Triplet { row, column, value } = triplets[at];
            if row != column {
                triplets.push(Triplet {
                    row: column,
                    column: row,
                    value: mirrored(value, &banner.symmetry),
                });
            }
        }
    }
    Some(triplets)
}

/// Has `sprs` parse a `file` of numbers of type `N`.
fn parse_as<N>(file: &str, to_value: impl Fn(&N) -> Value) -> Option<Vec<Triplet<Value>>>
where
    N: PrimitiveKind + Clone + std::ops::Neg<Output = N> + MatrixMarketRead + MatrixMarketConjugate,
{
    let parsed =
        sprs::io::read_matrix_market_from_bufread::<N, usize, _>(&mut file.as_bytes()).ok()?;
    let triplets = parsed.triplet_iter().map(|(x, (row, column))| Triplet {
        row,
        column,
        value: to_value(x),
    });
    Some(triplets.collect())
}

/// The value that lies across the diagonal from `value`.
fn mirrored(value: Value, symmetry: &str) -> Value {
    match (symmetry, value) {
        ("skew-symmetric", Value::Integer(x)) => Value::Integer(-x),
        ("skew-symmetric", Value::Parts([re, im])) => Value::Parts([-re, -im]),
        ("hermitian", Value::Parts([re, im])) => Value::Parts([re, -im]),
        _ => value,
    }
}

/// Rounds a decimal to single precision, if `T` has that precision.
///
/// A decimal is seldom exact in any precision, so it would be unfair to demand an exact conversion.
pub(super) fn rounded<T: Element>(value: Value) -> Value {
    let is_single = ["f4", "c8"].contains(&T::NUMPY);
    let round = |part: f64| {
        let nearest = f64::from(part as f32);
        // A part that overflows stays as it is, so that the conversion refuses it.
        if nearest.is_finite() { nearest } else { part }
    };
    match value {
        Value::Parts(parts) if is_single => Value::Parts(parts.map(round)),
        _ => value,
    }
}
