//! Where an error arose.

#![forbid(unsafe_code)]

use rma_engine::Call;
use std::cell::RefCell;
use std::fmt;

/// The program's call that failed, with its file and line. It prints as the end of an error's message.
///
/// All origins are equal, so that errors compare by their cause alone.
#[derive(Clone, Debug, Eq)]
pub struct Origin(Option<Box<str>>);

impl Origin {
    /// The call that this thread is in.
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
        (self.0.iter()).try_for_each(|call| write!(out, ", in {call}"))
    }
}

/// The errors that have no fields, so that programs can match them by their names alone.
#[derive(Clone, Copy)]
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
    /// Notes that the call that this thread is in returns this error.
    pub fn note_origin(self) {
        LAST_CALLS.with_borrow_mut(|calls| calls[self as usize] = Call::current());
    }

    /// The end of the error's message.
    pub fn last_origin(self) -> String {
        let call = LAST_CALLS.with_borrow(|calls| calls[self as usize].clone());
        call.map_or(String::new(), |call| format!(", last in {call}"))
    }
}
