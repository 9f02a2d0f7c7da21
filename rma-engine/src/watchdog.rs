//! Reporting waits that last long. A thread of its own watches them, so a wait inside MPI is seen too.

#![forbid(unsafe_code)]

use crate::Rank;
use crate::call::Site;
use crate::mpi::report;
use crate::settings::WatchdogChoice;
use crate::sys::thread::{self, Background};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{fmt, io};

/// By default a wait is reported once, after this long.
const VERY_LONG: Duration = Duration::from_secs(120);

/// What a thread waits for.
#[derive(Clone, Copy, Debug)]
pub enum Awaited {
    /// The other ranks, as the runtime starts.
    Start,
    /// A member of a collective.
    Member(Rank),
    /// The members of a collective of MPI's own.
    Members,
    /// The server or the MPI of a target.
    Answer(Rank),
    /// The holder of a mutex that the given rank owns.
    MutexOf(Rank),
    /// The other end of a plain message.
    Message,
}

impl fmt::Display for Awaited {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Awaited::Start => write!(out, "every rank to start the runtime"),
            Awaited::Member(rank) => write!(out, "rank {rank}"),
            Awaited::Members => write!(out, "the other members"),
            Awaited::Answer(rank) => write!(out, "rank {rank} to answer a one-sided operation"),
            Awaited::MutexOf(rank) => write!(out, "the holder of a mutex of rank {rank}"),
            Awaited::Message => write!(out, "the other end of a message"),
        }
    }
}

struct Wait {
    thread: u32,
    call: Option<Site>,
    awaited: Awaited,
    since: Instant,
    /// How long the wait had lasted when it was last reported.
    reported_at: Option<Duration>,
}

/// The waits that are under way. A wait within another wait of the same thread is later in the list.
static WAITS: Mutex<Vec<Wait>> = Mutex::new(Vec::new());

/// Shows a wait of this thread to the watchdog, until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Watch {
    thread: u32,
}

impl Watch {
    /// This takes a lock, so a wait that is usually short should call this only after it has lasted a while.
    pub fn begin(awaited: Awaited) -> Watch {
        let thread = thread::number();
        WAITS.lock().push(Wait {
            thread,
            call: Site::current(),
            awaited,
            since: Instant::now(),
            reported_at: None,
        });
        Watch { thread }
    }

    /// Changes what the wait is for, without restarting its clock.
    pub(crate) fn update(&self, awaited: Awaited) {
        if let Some(wait) = WAITS
            .lock()
            .iter_mut()
            .rfind(|wait| wait.thread == self.thread)
        {
            wait.awaited = awaited;
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut waits = WAITS.lock();
        if let Some(index) = waits.iter().rposition(|wait| wait.thread == self.thread) {
            waits.remove(index);
        }
    }
}

/// Starts the thread that reports waits, unless it is turned off.
pub(crate) fn start(choice: WatchdogChoice) -> Option<io::Result<Background>> {
    let mut patience = match choice {
        WatchdogChoice::Off => return None,
        WatchdogChoice::VeryLongWaits => VERY_LONG,
        WatchdogChoice::After(patience) => patience,
    };
    // With a time that the user chose, a wait is reported again whenever its length has doubled.
    let repeats = matches!(choice, WatchdogChoice::After(_));
    Some(Background::start("ga-rs watchdog", move || {
        let mut reports = Vec::new();
        let mut threads = BTreeSet::new();
        for wait in WAITS.lock().iter_mut() {
            // Only a thread's outermost wait is reported.
            if !threads.insert(wait.thread) {
                continue;
            }
            let lasted = wait.since.elapsed();
            let is_due = wait
                .reported_at
                .is_none_or(|at| repeats && lasted >= 2 * at);
            if is_due && lasted >= patience {
                wait.reported_at = Some(lasted);
                reports.push(describe(wait, lasted));
            }
        }
        // A program whose ranks often wait for long would otherwise fill its log.
        if !repeats && !reports.is_empty() {
            patience *= 2;
        }
        for text in reports {
            report(text);
        }
        // Look again soon enough that a report is at most an eighth late.
        (patience / 8).max(Duration::from_millis(10))
    }))
}

fn describe(wait: &Wait, lasted: Duration) -> String {
    let call = wait
        .call
        .map_or(String::new(), |call| format!(" in {call}"));
    let seconds = lasted.as_secs_f64();
    format!(
        "watchdog: has waited {seconds:.1} s{call} for {}",
        wait.awaited
    )
}
