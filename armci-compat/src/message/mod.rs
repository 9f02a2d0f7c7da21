//! `message.h`: messages and collectives.

mod arithmetic;
mod collectives;
mod process;
mod reductions;
mod scope;
