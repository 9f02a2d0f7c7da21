//! What every call shares: errors that name the call, and a check that the ranks agree on it.

use ga_core::{Error, Group, Result};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::panic::Location;

/// Returns [`Error::BadArgument`].
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err(ga_core::Error::BadArgument(format!($($message)*)))
    };
}
pub(crate) use refuse;

/// Runs `body`, and ends a complaint about an argument with `name` and the program's file and line.
#[track_caller]
pub(crate) fn in_call<R>(name: &str, body: impl FnOnce() -> Result<R>) -> Result<R> {
    let place = Location::caller();
    body().map_err(|error| match error {
        Error::BadArgument(cause) => Error::BadArgument(format!("{cause}, in {name} at {place}")),
        other => other,
    })
}

/// The same number on every rank, for the same value.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Gives every rank an error unless all pass equal `arguments`, which `what` names. Collective.
pub(crate) fn agree(group: &Group, what: &str, arguments: impl Hash) -> Result<()> {
    let own = fingerprint((what, arguments));
    // One reduction finds both extremes: the complement of the greatest complement is the least value.
    let mut extremes = [own, !own];
    group.all_reduce_slice(&mut extremes, u64::max)?;
    let [greatest, greatest_complement] = extremes;
    let least = !greatest_complement;
    if least != greatest {
        refuse!("the ranks disagree on {what}");
    }
    Ok(())
}
