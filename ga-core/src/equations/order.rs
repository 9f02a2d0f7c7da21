//! Cuts an equation into steps of one or two operands, in the cheapest order.

use super::equation::{Equation, Lengths, distinct_letters};
use crate::Result;
use crate::values::error::refuse;

/// Making and reading one element of an intermediate takes as long as this many products.
const COST_OF_AN_ELEMENT: f64 = 32.0;

/// What [`Equation::reduce`] leaves to do: a step of one or two operands that gives the result.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct LastStep<V> {
    pub equation: Equation,
    pub operands: Vec<V>,
}

/// A set of letters, with a bit for each ASCII code.
type Letters = u128;
/// A set of operands, with a bit for each.
type Subset = usize;

fn letters_of(term: &str) -> Letters {
    let mut letters = 0;
    for letter in term.bytes() {
        letters |= 1 << letter;
    }
    letters
}

fn has_letter(letters: Letters, letter: char) -> bool {
    letters & (1 << letter as u32) != 0
}

/// The letters of all the operands in `subset`.
fn letters_in(terms: &[String], subset: Subset) -> Letters {
    let mut letters = 0;
    for (number, term) in terms.iter().enumerate() {
        if subset & (1 << number) != 0 {
            letters |= letters_of(term);
        }
    }
    letters
}

fn is_one_operand(subset: Subset) -> bool {
    subset.is_power_of_two()
}

/// An operand or an intermediate, with its indices.
struct Indexed<V> {
    term: String,
    value: V,
}

impl Equation {
    /// Whether the equation has one operand, or two that need no sum or diagonal of their own.
    pub(crate) fn is_one_step(&self) -> bool {
        match self.operands.len() {
            1 => true,
            2 => (0..2).all(|number| self.needed_indices(number) == self.operands[number]),
            _ => false,
        }
    }

    /// The indices of operand `number` that another operand or the result has too, each once.
    fn needed_indices(&self, number: usize) -> String {
        let others: Subset = !(1 << number);
        let elsewhere = letters_in(&self.operands, others) | letters_of(&self.result);
        let letters = self.operands[number].chars();
        distinct_letters(letters.filter(|&letter| has_letter(elsewhere, letter)))
    }

    /// Evaluates all steps but the last, in the order of pairs that costs least for `shapes`.
    ///
    /// `evaluate` makes the result of one step. A step has either one operand, or two. With two, no
    /// operand repeats an index, and no index is in one operand alone. No step but the last has a result
    /// of more than `most_axes` axes.
    pub fn reduce<V>(
        &self,
        operands: Vec<V>,
        shapes: &[&[usize]],
        most_axes: usize,
        mut evaluate: impl FnMut(&Equation, Vec<V>) -> Result<V>,
    ) -> Result<LastStep<V>> {
        assert_eq!(operands.len(), shapes.len(), "each operand has a shape");
        let lengths = self.lengths(shapes, None)?;
        if self.is_one_step() {
            let equation = self.clone();
            return Ok(LastStep { equation, operands });
        }
        let terms = Vec::from_iter((0..operands.len()).map(|number| self.needed_indices(number)));
        let order = Order::cheapest(&terms, &self.result, &lengths, most_axes);
        if order.cost[order.all].is_infinite() {
            refuse!("in any order, \"{self}\" has an intermediate of more than {most_axes} axes");
        }
        // An operand first takes its own sums and diagonals, in a step of its own.
        let mut leaves = Vec::new();
        for ((given, term), mut value) in self.operands.iter().zip(terms).zip(operands) {
            if *given != term {
                let step = Equation {
                    operands: vec![given.clone()],
                    result: term.clone(),
                };
                value = evaluate(&step, vec![value])?;
            }
            leaves.push(Some(Indexed { term, value }));
        }
        let mut last = order.last_step(order.all, &mut leaves, &mut evaluate)?;
        last.equation.result = self.result.clone();
        Ok(last)
    }
}

/// For every subset of the operands, the cheapest way to multiply them together.
struct Order<'a> {
    lengths: &'a Lengths,
    all: Subset,
    /// The indices of the subset's product. This list and the next two are indexed by the subset.
    kept: Vec<Letters>,
    /// In products. Infinite if every order needs an intermediate of too many axes.
    cost: Vec<f64>,
    /// The operands that go into the first factor of the subset's last step.
    first_part: Vec<Subset>,
}

impl<'a> Order<'a> {
    fn cheapest(terms: &[String], result: &str, lengths: &'a Lengths, most_axes: usize) -> Self {
        let all: Subset = (1 << terms.len()) - 1;
        // A product keeps the indices that the other operands or the result still need.
        let kept_by = |subset: Subset| {
            let needed_later = letters_in(terms, all ^ subset) | letters_of(result);
            letters_in(terms, subset) & needed_later
        };
        let mut order = Order {
            lengths,
            all,
            kept: (0..=all).map(kept_by).collect(),
            cost: vec![0.0; all + 1],
            first_part: vec![0; all + 1],
        };
        // The parts of a subset are smaller numbers than the subset, so their costs are known in time.
        for subset in (1..=all).filter(|&subset| !is_one_operand(subset)) {
            let kept = order.kept[subset];
            order.cost[subset] = f64::INFINITY;
            if subset != all && kept.count_ones() as usize > most_axes {
                continue;
            }
            // Subtracting 1 and masking with `subset` steps down through all its nonempty parts.
            let mut first = (subset - 1) & subset;
            while first != 0 {
                let second = subset ^ first;
                let products = order.size(order.kept[first] | order.kept[second]);
                let step = products + COST_OF_AN_ELEMENT * order.size(kept);
                let cost = order.cost[first] + order.cost[second] + step;
                if cost <= order.cost[subset] {
                    order.cost[subset] = cost;
                    order.first_part[subset] = first;
                }
                first = (first - 1) & subset;
            }
        }
        order
    }

    /// The number of elements of a tensor with these indices.
    fn size(&self, mut letters: Letters) -> f64 {
        let mut size = 1.0;
        while letters != 0 {
            let lowest_letter = char::from(letters.trailing_zeros() as u8);
            size *= self.lengths.of(lowest_letter) as f64;
            // This removes the lowest letter.
            letters &= letters - 1;
        }
        size
    }

    /// Evaluates the two factors of the product of `subset`, which has at least two operands.
    fn last_step<V>(
        &self,
        subset: Subset,
        leaves: &mut [Option<Indexed<V>>],
        evaluate: &mut impl FnMut(&Equation, Vec<V>) -> Result<V>,
    ) -> Result<LastStep<V>> {
        let first = self.product(self.first_part[subset], leaves, evaluate)?;
        let second = self.product(subset ^ self.first_part[subset], leaves, evaluate)?;
        // The larger factor's indices come last, so that its fastest axis stays the fastest.
        let mut smaller = &first.term;
        let mut larger = &second.term;
        let size_of_term = |term: &str| self.size(letters_of(term));
        if size_of_term(smaller)
            .total_cmp(&size_of_term(larger))
            .is_gt()
        {
            std::mem::swap(&mut smaller, &mut larger);
        }
        let only_in_smaller = smaller.chars().filter(|&letter| !larger.contains(letter));
        let letters = only_in_smaller.chain(larger.chars());
        let result = letters
            .filter(|&letter| has_letter(self.kept[subset], letter))
            .collect();
        Ok(LastStep {
            equation: Equation {
                operands: vec![first.term, second.term],
                result,
            },
            operands: vec![first.value, second.value],
        })
    }

    /// Evaluates the product of the operands in `subset`, and takes those operands out of `leaves`.
    fn product<V>(
        &self,
        subset: Subset,
        leaves: &mut [Option<Indexed<V>>],
        evaluate: &mut impl FnMut(&Equation, Vec<V>) -> Result<V>,
    ) -> Result<Indexed<V>> {
        if is_one_operand(subset) {
            let leaf = leaves[subset.trailing_zeros() as usize].take();
            return Ok(leaf.expect("each operand is in one factor of a step"));
        }
        let step = self.last_step(subset, leaves, evaluate)?;
        Ok(Indexed {
            value: evaluate(&step.equation, step.operands)?,
            term: step.equation.result,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Equation;

    fn steps(spec: &str, shapes: &[&[usize]], most_axes: usize) -> crate::Result<Vec<String>> {
        let mut steps = Vec::new();
        let record = |step: &Equation, _| {
            steps.push(step.to_string());
            Ok(())
        };
        let last =
            Equation::parse(spec)?.reduce(vec![(); shapes.len()], shapes, most_axes, record)?;
        steps.push(last.equation.to_string());
        Ok(steps)
    }

    #[test]
    fn vectors_and_sums_come_first() {
        let square: &[usize] = &[100, 100];
        let chain = steps("ij,kj,k->i", &[square, square, &[100]], 7);
        assert_eq!(chain.unwrap(), ["kj,k->j", "ij,j->i"]);
        let sums = steps("ij,k->i", &[square, &[100]], 7);
        assert_eq!(sums.unwrap(), ["ij->i", "k->", "i,->i"]);
        let trace = steps("iij,j->", &[&[3, 3, 4], &[4]], 7);
        assert_eq!(trace.unwrap(), ["iij->j", "j,j->"]);
    }

    #[test]
    fn a_transform_takes_one_index_at_a_time() {
        let matrix: &[usize] = &[50, 40];
        let shapes = [matrix, matrix, matrix, matrix, &[50; 4]];
        let steps = steps("pi,qj,rk,sl,pqrs->ijkl", &shapes, 7).unwrap();
        let axes = steps
            .iter()
            .map(|step| step.split_once("->").unwrap().1.len());
        assert_eq!(Vec::from_iter(axes), [4; 4], "{steps:?}");
    }

    #[test]
    fn an_intermediate_of_too_many_axes_is_refused() {
        let error = steps("ij,jk,ki->", &[&[2_usize, 2][..]; 3], 1).unwrap_err();
        assert!(error.to_string().contains("more than 1 axes"), "{error}");
    }
}
