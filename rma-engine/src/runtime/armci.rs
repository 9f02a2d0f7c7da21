//! How `ga-core` finds the runtime of the `libarmci` that it is linked with.

#![forbid(unsafe_code)]

use super::parts::Runtime;
use parking_lot::Mutex;

static ARMCI: Mutex<Option<Runtime>> = Mutex::new(None);

impl Runtime {
    /// The runtime that ARMCI is running on, if it is built on this copy of the engine.
    #[doc(hidden)]
    pub fn of_armci() -> Option<Runtime> {
        ARMCI.lock().clone()
    }

    #[doc(hidden)]
    pub fn set_armci(runtime: Option<Runtime>) {
        *ARMCI.lock() = runtime;
    }
}
