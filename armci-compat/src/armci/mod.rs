//! `armci.h`. Each `PARMCI_` function also has a weak `ARMCI_` name, which `weak` makes. The exception
//! is `ARMCI_INIT_HANDLE` under ComEx's interface, whose header makes it a macro.

mod contiguous;
mod domains;
mod group_table;
mod groups;
mod handles;
mod lifetime;
mod memory;
mod mutexes;
mod operation;
mod patch;
mod strided;
mod strided_copy;
mod values;
mod vector;
