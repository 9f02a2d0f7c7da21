//! The library that `ga-rs run` preloads into a program for ComEx.
//!
//! Cargo installs only binaries, so this target is declared as a binary. `build.rs` has it linked as a
//! shared library.

#![no_main]

mod start;

mod jump;
#[path = "../patches.rs"]
mod patches;

use armci_comex as runtime;
