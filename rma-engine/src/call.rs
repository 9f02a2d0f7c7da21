//! The name of the application's call, for messages about faults that end the job.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

/// A call's name, and where it was made if that is known.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    name: &'static str,
    location: Option<&'static Location<'static>>,
}

impl Site {
    /// The site of the outermost call on this thread.
    pub fn current() -> Option<Site> {
        CURRENT.get()
    }
}

impl fmt::Display for Site {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.location {
            Some(location) => write!(out, "{} at {location}", self.name),
            None => out.write_str(self.name),
        }
    }
}

thread_local!(static CURRENT: Cell<Option<Site>> = const { Cell::new(None) });

/// Names the application's call on this thread until it is dropped. Where calls nest, the outermost
/// name counts.
///
/// A front end enters a `Call` in each collective, so that a mismatch is reported in the user's terms.
#[derive(Debug)]
#[must_use]
pub struct Call {
    outermost: bool,
    _this_thread: PhantomData<*const ()>,
}

impl Call {
    /// A call from Rust, with the file and line of the first caller that is not `#[track_caller]`.
    #[inline]
    #[track_caller]
    pub fn enter(name: &'static str) -> Call {
        let location = Some(Location::caller());
        Call::at(Site { name, location })
    }

    /// A call from another language.
    #[inline]
    pub fn enter_foreign(name: &'static str) -> Call {
        Call::at(Site {
            name,
            location: None,
        })
    }

    #[inline]
    fn at(site: Site) -> Call {
        let outermost = CURRENT.get().is_none();
        if outermost {
            CURRENT.set(Some(site));
        }
        Call {
            outermost,
            _this_thread: PhantomData,
        }
    }

    /// Runs the application's own `work`, whose calls get their own names.
    pub fn suspended<R>(work: impl FnOnce() -> R) -> R {
        let site = CURRENT.take();
        let result = work();
        CURRENT.set(site);
        result
    }

    /// The outermost call on this thread, as `name` or `name at file:line:column`.
    pub fn current() -> Option<String> {
        Site::current().map(|site| site.to_string())
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        if self.outermost {
            CURRENT.set(None);
        }
    }
}
