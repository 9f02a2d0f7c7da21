//! Seeing into a run: the profile and check mode. While both are off, a call pays one branch for them.

mod calls;

mod check;
mod profile;

mod event;

pub mod profile_format;

pub(crate) use check::Checker;
pub(crate) use event::Operation;

use crate::Rank;
use crate::Route;
use crate::operations::Operations;
use crate::settings::Settings;
use crate::sys::thread::Background;
use event::Event;
use profile::Profile;
use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::time::Instant;

/// The tools that are on.
pub(crate) struct Observer {
    operations: Operations,
    pub profile: Option<Profile>,
    pub checker: Option<Arc<Checker>>,
}

/// A call of the application's, until it is dropped.
pub(crate) struct Span<'a> {
    observer: &'a Observer,
    event: Event,
    /// `None` if this call is not among those that are timed.
    timer: Option<Timer>,
}

struct Timer {
    start: Instant,
    /// The number of calls that this call's time stands for.
    weight: u32,
}

thread_local! {
    /// Whether this thread is in a span. The calls that the engine makes for itself there get no span.
    static IN_SPAN: Cell<bool> = const { Cell::new(false) };
}

impl Observer {
    /// `None` if no tool is on.
    pub fn new(
        settings: &Settings,
        operations: &Operations,
    ) -> Result<Option<Box<Observer>>, String> {
        let profile = match &settings.profile {
            Some(path) => Some(Profile::new(path, operations.memory.node.rank)?),
            None => None,
        };
        let checker = settings
            .check
            .then(|| Arc::new(Checker::new(operations.clone())));
        if profile.is_none() && checker.is_none() {
            return Ok(None);
        }
        Ok(Some(Box::new(Observer {
            operations: operations.clone(),
            profile,
            checker,
        })))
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
        let is_direct = self.operations.network.route() == Route::Shared && self.checker.is_none();
        let weight = self
            .profile
            .as_ref()
            .map_or(0, |_| profile::weight(event, is_direct));
        let timer = (weight != 0).then(|| Timer {
            start: Instant::now(),
            weight,
        });
        Some(Span {
            observer: self,
            event,
            timer,
        })
    }
}

impl Drop for Span<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        if let Some(profile) = &self.observer.profile {
            let time = self
                .timer
                .as_ref()
                .map(|timer| timer.start.elapsed() * timer.weight);
            profile.record(self.event, time.unwrap_or_default());
        }
        IN_SPAN.set(false);
    }
}
