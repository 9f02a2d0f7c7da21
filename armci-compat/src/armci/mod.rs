//! `armci.h`. Each `PARMCI_` function also has a weak `ARMCI_` name, which `weak` makes.

mod contiguous;
mod domains;
mod groups;
mod handles;
mod lifetime;
mod memory;
pub mod mutexes;
mod operation;
mod strided;
mod values;
mod vector;

pub use groups::ARMCI_Group;
