//! Equations in the notation of `einsum`, and the order in which to evaluate them. Nothing here needs MPI.

#![forbid(unsafe_code)]

mod equation;
mod order;

pub use equation::Equation;
pub use order::LastStep;
