//! Reading an equation, and checking it against the operands' shapes.

use crate::Result;
use crate::values::error::{refuse, shape_mismatch};
use std::fmt;

/// The most operands of one equation.
const MAX_OPERANDS: usize = 12;

/// The indices of a contraction, such as `"ij,jk->ik"`. Every method is local.
///
/// [`einsum`](crate::einsum) describes the notation. Parse an equation once to [`apply`](Self::apply) it
/// many times to small arrays, or to give `einsum` a new kind of tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Equation {
    pub(super) operands: Vec<String>,
    pub(super) result: String,
}

const ASCII_CODES: usize = 128;

/// The length of each index.
pub(super) struct Lengths {
    by_letter: [usize; ASCII_CODES],
}

impl Lengths {
    pub fn of(&self, letter: char) -> usize {
        self.by_letter[letter as usize]
    }
}

impl Equation {
    /// Spaces are ignored. There are at most 12 operands.
    pub fn parse(spec: &str) -> Result<Equation> {
        let Some((operands, result)) = spec.split_once("->") else {
            refuse!("{spec:?} is not of the form \"ik,kj->ij\"");
        };
        let letters = |term: &str| term.split_whitespace().collect::<String>();
        let equation = Equation {
            operands: operands.split(',').map(letters).collect(),
            result: letters(result),
        };
        let terms = equation.operands.iter().chain([&equation.result]);
        let is_no_letter = |character: &char| !character.is_ascii_alphabetic();
        if let Some(other) = terms.flat_map(|term| term.chars()).find(is_no_letter) {
            refuse!("{spec:?} has {other:?} where an index, a letter, should be");
        }
        for (axis, letter) in equation.result.char_indices() {
            if equation.result[..axis].contains(letter) {
                refuse!("{spec:?} repeats the index {letter:?} in the result");
            }
            if !equation.operands.iter().any(|term| term.contains(letter)) {
                refuse!("{spec:?} has the index {letter:?} in the result alone");
            }
        }
        if equation.operands.len() > MAX_OPERANDS {
            refuse!("{spec:?} has more than {MAX_OPERANDS} operands");
        }
        Ok(equation)
    }

    /// The indices of each operand, one ASCII letter for each axis.
    pub fn operands(&self) -> &[String] {
        &self.operands
    }

    /// The indices of the result.
    pub fn result(&self) -> &str {
        &self.result
    }

    /// The shape of the result, or an error if the operands' shapes do not fit the equation.
    pub fn result_shape(&self, shapes: &[&[usize]]) -> Result<Vec<usize>> {
        let lengths = self.lengths(shapes, None)?;
        Ok(self
            .result
            .chars()
            .map(|letter| lengths.of(letter))
            .collect())
    }

    /// An error if the shapes of the operands and of the result do not fit the equation.
    pub fn check_shapes(&self, shapes: &[&[usize]], result_shape: &[usize]) -> Result<()> {
        self.lengths(shapes, Some(result_shape)).map(drop)
    }

    /// The length of each index, or an error if the shapes do not fit the equation.
    pub(super) fn lengths(&self, shapes: &[&[usize]], result: Option<&[usize]>) -> Result<Lengths> {
        /// No axis is this long.
        const UNKNOWN: usize = usize::MAX;
        if shapes.len() != self.operands.len() {
            let named = self.operands.len();
            let given = shapes.len();
            refuse!("\"{self}\" names {named} operands, but there are {given}");
        }
        let mut lengths = Lengths {
            by_letter: [UNKNOWN; ASCII_CODES],
        };
        let terms = self.operands.iter().chain([&self.result]);
        let all_shapes = shapes.iter().chain(&result);
        for (number, (term, &shape)) in terms.zip(all_shapes).enumerate() {
            if term.len() != shape.len() {
                refuse!("\"{self}\" gives the indices {term:?} to an operand of shape {shape:?}");
            }
            for (letter, &len) in term.chars().zip(shape) {
                if lengths.of(letter) == UNKNOWN {
                    lengths.by_letter[letter as usize] = len;
                }
            }
            let mut axes = term.chars().zip(shape);
            if let Some((letter, len)) = axes.find(|&(letter, &len)| lengths.of(letter) != len) {
                let first = self.operands.iter().position(|term| term.contains(letter));
                let detail = format!(
                    "the index {letter:?} of \"{self}\" has length {} in {} but {len} in {}: ",
                    lengths.of(letter),
                    self.name_of(first.unwrap_or(number)),
                    self.name_of(number),
                );
                let expected = Vec::from_iter(term.chars().map(|letter| lengths.of(letter)));
                return Err(shape_mismatch(&expected, shape, &detail));
            }
        }
        Ok(lengths)
    }

    /// What a message calls operand number `number`. The result comes after the operands.
    fn name_of(&self, number: usize) -> String {
        match number {
            _ if number == self.operands.len() => "the result".into(),
            0 => "the first factor".into(),
            1 => "the second factor".into(),
            _ => format!("factor {}", number + 1),
        }
    }

    /// How to take the diagonal. `None` unless there is a single operand, and that operand repeats an index.
    pub(crate) fn diagonal(&self) -> Option<Diagonal> {
        let [term] = &self.operands[..] else {
            return None;
        };
        let distinct = distinct_letters(term.chars());
        if distinct == *term {
            return None;
        }
        let axes = term.chars().filter_map(|letter| distinct.find(letter));
        Some(Diagonal {
            axes: axes.collect(),
            rest: Equation {
                operands: vec![distinct],
                result: self.result.clone(),
            },
        })
    }
}

/// How to take the diagonal of an operand that repeats an index.
pub(crate) struct Diagonal {
    /// For each axis of the operand, its axis in the diagonal.
    pub axes: Vec<usize>,
    /// What remains to be done with the diagonal.
    pub rest: Equation,
}

/// `letters` without repeats, in the order of their first appearance.
pub(super) fn distinct_letters(letters: impl Iterator<Item = char>) -> String {
    let mut distinct = String::new();
    for letter in letters {
        if !distinct.contains(letter) {
            distinct.push(letter);
        }
    }
    distinct
}

impl fmt::Display for Equation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}->{}", self.operands.join(","), self.result)
    }
}
