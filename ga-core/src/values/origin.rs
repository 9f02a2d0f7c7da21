//! Where an error arose.

#![forbid(unsafe_code)]

use rma_engine::Call;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::fmt;

/// The program's call that failed, with its file and line. It prints as the end of an error's message.
///
/// All origins are equal, so that errors compare by their cause alone.
#[derive(Clone, Debug, Eq)]
pub struct Origin(Option<Box<str>>);

impl Origin {
    /// The outermost call that this thread is in, if any, as in "sum at src/main.rs:12:5".
    #[cold]
    pub(crate) fn here() -> Origin {
        Origin(Call::current().map(String::into_boxed_str))
    }
}

impl PartialEq for Origin {
    fn eq(&self, _: &Origin) -> bool {
        true
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Some(call) => write!(out, ", in {call}"),
            None => Ok(()),
        }
    }
}

/// The errors that have no fields, so that programs can match them by their names alone.
///
/// Such an error has no room for an [`Origin`], so each thread remembers where it last returned one.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Fieldless {
    Singular,
    NotPositiveDefinite,
    NotFinite,
    NoConvergence,
}

thread_local! {
    /// For each `Fieldless`, the call that last returned it on this thread.
    static LAST_CALLS: RefCell<[Option<String>; 4]> = RefCell::default();
}

impl Fieldless {
    /// Records this thread's current call as the last call that returned this error.
    pub fn note_origin(self) {
        LAST_CALLS.with_borrow_mut(|calls| calls[self as usize] = Call::current());
    }

    /// The end of the error's message, which names the call that last returned the error.
    pub fn last_origin(self) -> String {
        let call = LAST_CALLS.with_borrow(|calls| calls[self as usize].clone());
        match call {
            Some(call) => format!(", last in {call}"),
            None => String::new(),
        }
    }
}
