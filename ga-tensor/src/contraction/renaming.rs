//! Renamings of an equation's indices that leave the product of its operands as it is, but for its sign.
//!
//! A renaming turns each operand's indices into a symmetric image of themselves, or of the indices of
//! another operand that is the same tensor. It keeps the result's indices apart from the summed ones.

use crate::BlockTensor;
use crate::shape::Permutation;
use ga_core::Equation;
use std::ops::ControlFlow;

/// The new name of each letter that has one so far, by its ASCII code.
type Names = [Option<u8>; ASCII_CODES];
const ASCII_CODES: usize = 128;

pub(super) struct Renaming {
    names: Names,
    /// The symmetry that this renaming gives the result.
    pub on_result: Permutation,
}

impl Renaming {
    pub fn name_for(&self, letter: u8) -> u8 {
        self.names[usize::from(letter)].expect("every index has a new name")
    }
}

struct Search<'a, T> {
    equation: &'a Equation,
    operands: &'a [&'a BlockTensor<T>],
}

/// A renaming that covers only the indices of the first `done` operands.
#[derive(Clone, Copy)]
struct Partial {
    names: Names,
    negates: bool,
    /// The number of operands that are done.
    done: usize,
    /// An operand takes the indices of a *target* operand. This has a bit for each target so far.
    used_targets: u32,
}

impl Partial {
    const EMPTY: Partial = Partial {
        names: [None; ASCII_CODES],
        negates: false,
        done: 0,
        used_targets: 0,
    };

    /// Also renames `from` to the image of `to`. `None` if that contradicts an earlier name.
    fn with_names(
        mut self,
        from: &str,
        to: &str,
        permutation: &Permutation,
        result: &str,
    ) -> Option<Partial> {
        for (letter, axis) in from.bytes().zip(permutation.axes()) {
            let name = to.as_bytes()[axis];
            let is_kept = |letter: u8| result.as_bytes().contains(&letter);
            let known_name = *self.names[usize::from(letter)].get_or_insert(name);
            if known_name != name || is_kept(letter) != is_kept(name) {
                return None;
            }
        }
        self.negates ^= permutation.negates;
        Some(self)
    }
}

impl<T> Search<'_, T> {
    /// Visits every renaming that continues `partial`, until `visit` breaks.
    fn complete(
        &self,
        partial: Partial,
        visit: &mut dyn FnMut(&Partial) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let Some(operand) = self.operands.get(partial.done) else {
            return visit(&partial);
        };
        let terms = self.equation.operands();
        for (number, other) in self.operands.iter().enumerate() {
            let target_bit = 1 << number;
            let is_used = partial.used_targets & target_bit != 0;
            if other.id != operand.id || is_used {
                continue;
            }
            let next = Partial {
                done: partial.done + 1,
                used_targets: partial.used_targets | target_bit,
                ..partial
            };
            for permutation in operand.structure.symmetry().permutations() {
                let from = &terms[partial.done];
                let to = &terms[number];
                if let Some(next) = next.with_names(from, to, permutation, self.equation.result()) {
                    self.complete(next, visit)?;
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// Every renaming, with the identity among them.
pub(super) fn all<T>(equation: &Equation, operands: &[&BlockTensor<T>]) -> Vec<Renaming> {
    let result = equation.result();
    let mut renamings = Vec::new();
    let search = Search { equation, operands };
    // The visitor never breaks, so the outcome says nothing.
    let _ = search.complete(Partial::EMPTY, &mut |found| {
        let new_names = result
            .bytes()
            .filter_map(|letter| found.names[usize::from(letter)]);
        let axes = Vec::from_iter(new_names.filter_map(|name| result.find(char::from(name))));
        renamings.push(Renaming {
            names: found.names,
            on_result: Permutation::new(&axes, result.len(), found.negates)
                .expect("the names are distinct"),
        });
        ControlFlow::Continue(())
    });
    renamings
}

/// Whether the operands' symmetries give the result the symmetry `permutation`.
pub(crate) fn proves_symmetry<T>(
    equation: &Equation,
    operands: &[&BlockTensor<T>],
    permutation: &Permutation,
) -> bool {
    let result = equation.result();
    let start = Partial::EMPTY.with_names(result, result, permutation, result);
    let start = start.expect("the result repeats no index");
    // The start has the permutation's sign, which the operands' signs must cancel.
    let search = Search { equation, operands };
    let outcome = search.complete(start, &mut |found| {
        if found.negates {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    });
    outcome.is_break()
}
