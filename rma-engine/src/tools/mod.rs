//! Seeing into a run: the profile and check mode. While both are off, a call pays one branch for them.

mod calls;

mod check;
mod profile;

mod event;
pub mod profile_format;

pub(crate) use event::Operation;

use crate::Rank;
use crate::Route;
use crate::operations::Operations;
use crate::settings::Settings;
use crate::sys::thread::Background;
use check::Checker;
use event::Event;
use profile::Profile;
use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::time::Instant;

pub(crate) struct Observer {
    operations: Operations,
    pub profile: Option<Profile>,
    pub checker: Option<Arc<Checker>>,
}

/// A call of the application's, until it is dropped.
pub(crate) struct Span<'a> {
    observer: &'a Observer,
    event: Event,
    /// If the call is timed: its start, and the number of calls that it stands for.
    timed: Option<(Instant, u32)>,
}

thread_local! {
    /// The calls that the engine makes for itself, within a span, get none of their own.
    static IN_SPAN: Cell<bool> = const { Cell::new(false) };
}

impl Observer {
    pub fn new(
        settings: &Settings,
        operations: &Operations,
    ) -> Result<Option<Box<Observer>>, String> {
        let profile = settings
            .profile
            .as_deref()
            .map(|path| Profile::new(path, operations.memory.node.rank));
        let (profile, operations) = (profile.transpose()?, operations.clone());
        let checker = settings
            .check
            .then(|| Arc::new(Checker::new(operations.clone())));
        let any = profile.is_some() || checker.is_some();
        Ok(any.then(|| {
            Box::new(Observer {
                operations,
                profile,
                checker,
            })
        }))
    }

    /// The thread that check mode needs.
    pub fn start_thread(&self) -> Option<io::Result<Background>> {
        self.checker.clone().map(Checker::start)
    }

    #[inline(never)]
    pub fn span(
        &self,
        operation: Operation,
        bytes: usize,
        target: Option<Rank>,
    ) -> Option<Span<'_>> {
        if IN_SPAN.replace(true) {
            return None;
        }
        let event = Event {
            operation,
            bytes,
            target,
        };
        let is_plain = self.operations.network.route() == Route::Shared && self.checker.is_none();
        let weight = self
            .profile
            .as_ref()
            .map_or(0, |_| profile::weight(event, is_plain));
        let timed = (weight != 0).then(|| (Instant::now(), weight));
        Some(Span {
            observer: self,
            event,
            timed,
        })
    }
}

impl Drop for Span<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        if let Some(profile) = &self.observer.profile {
            let time = self.timed.map(|(start, weight)| start.elapsed() * weight);
            profile.record(self.event, time.unwrap_or_default());
        }
        IN_SPAN.set(false);
    }
}
