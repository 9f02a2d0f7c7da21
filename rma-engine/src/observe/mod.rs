//! Seeing into a run: the profile, the watchdog and check mode. While all three are off, a call pays
//! one branch for them.

mod calls;
mod check;
mod profile;
mod watchdog;

pub(crate) use check::Checker;

use crate::Rank;
use crate::background::Background;
use crate::runtime::Core;
use crate::start::settings::Settings;
use profile::Profile;
use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::time::Instant;
use watchdog::Watchdog;

pub(crate) struct Observer {
    pub profile: Option<Profile>,
    pub watchdog: Option<Watchdog>,
    pub checker: Option<Checker>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Operation {
    Put,
    Get,
    Accumulate,
    Rmw,
    Lock,
    Unlock,
    Wait,
    Fence,
    Barrier,
    Collective,
    Allocate,
    Free,
    Shutdown,
}

impl Operation {
    /// Its name in a profile, which is part of the format.
    fn name(self) -> &'static str {
        match self {
            Operation::Put => "put",
            Operation::Get => "get",
            Operation::Accumulate => "accumulate",
            Operation::Rmw => "rmw",
            Operation::Lock => "lock",
            Operation::Unlock => "unlock",
            Operation::Wait => "wait",
            Operation::Fence => "fence",
            Operation::Barrier => "barrier",
            Operation::Collective => "collective",
            Operation::Allocate => "allocate",
            Operation::Free => "free",
            Operation::Shutdown => "shutdown",
        }
    }
}

#[derive(Clone, Copy)]
struct Call {
    operation: Operation,
    bytes: usize,
    target: Option<Rank>,
}

/// A call of the application's, until it is dropped.
pub(crate) struct Span<'a> {
    observer: &'a Observer,
    call: Call,
    /// If the call is timed: its start, and the number of calls that it stands for.
    timed: Option<(Instant, u32)>,
}

thread_local! {
    /// The calls that the engine makes for itself, within a span, get none of their own.
    static IN_SPAN: Cell<bool> = const { Cell::new(false) };
}

impl Observer {
    pub fn new(settings: &Settings, rank: Rank) -> Result<Option<Box<Observer>>, String> {
        let profile = settings.profile().map(|path| Profile::new(path, rank));
        let observer = Observer {
            profile: profile.transpose()?,
            watchdog: settings.watchdog().map(Watchdog::new),
            checker: settings.check().then(Checker::default),
        };
        let any =
            observer.profile.is_some() || observer.watchdog.is_some() || observer.checker.is_some();
        Ok(any.then(|| Box::new(observer)))
    }

    #[inline(never)]
    fn enter(&self, core: &Core, call: Call) -> Option<Span<'_>> {
        if IN_SPAN.replace(true) {
            return None;
        }
        if let Some(watchdog) = &self.watchdog {
            watchdog.enter(call);
        }
        let weight = self.profile.as_ref().map(|_| profile::weight(core, call));
        let weight = weight.filter(|&weight| weight != 0);
        Some(Span {
            observer: self,
            call,
            timed: weight.map(|weight| (Instant::now(), weight)),
        })
    }
}

impl Drop for Span<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        if let Some(profile) = &self.observer.profile {
            let time = self.timed.map(|(start, weight)| start.elapsed() * weight);
            profile.record(self.call, time.unwrap_or_default());
        }
        if let Some(watchdog) = &self.observer.watchdog {
            watchdog.leave();
        }
        IN_SPAN.set(false);
    }
}

impl Core {
    #[inline(always)]
    pub fn span(
        &self,
        operation: Operation,
        bytes: usize,
        target: Option<Rank>,
    ) -> Option<Span<'_>> {
        let call = Call {
            operation,
            bytes,
            target,
        };
        self.observer.as_ref()?.enter(self, call)
    }

    #[inline(always)]
    pub fn checker(&self) -> Option<&Checker> {
        self.observer.as_ref()?.checker.as_ref()
    }

    #[inline(always)]
    pub fn watchdog(&self) -> Option<&Watchdog> {
        self.observer.as_ref()?.watchdog.as_ref()
    }
}

/// The threads that the settings call for.
pub(crate) fn start_threads(core: &Arc<Core>) -> io::Result<Vec<Background>> {
    let watchdog = core.watchdog().map(|_| watchdog::start(core.clone()));
    let courier = core.checker().map(|_| check::start_courier(core.clone()));
    watchdog.into_iter().chain(courier).collect()
}
