//! Reporting calls that last long. A thread does it, so that a call blocked inside MPI is seen too.

#![forbid(unsafe_code)]

use super::{Call, Operation};
use crate::Rank;
use crate::background::Background;
use crate::runtime::Core;
use parking_lot::Mutex;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

pub(crate) struct Watchdog {
    patience: Duration,
    waits: Mutex<Vec<Wait>>,
}

#[derive(Clone)]
struct Wait {
    thread: ThreadId,
    call: Call,
    since: Instant,
    /// When to report it next.
    due: Duration,
    /// In a collective, the rank that this one is exchanging with.
    partner: Option<Rank>,
}

impl Watchdog {
    pub fn new(patience: Duration) -> Watchdog {
        let waits = Mutex::default();
        Watchdog { patience, waits }
    }

    pub(super) fn enter(&self, call: Call) {
        self.waits.lock().push(Wait {
            thread: thread::current().id(),
            call,
            since: Instant::now(),
            due: self.patience,
            partner: None,
        });
    }

    pub(super) fn leave(&self) {
        let me = thread::current().id();
        self.waits.lock().retain(|wait| wait.thread != me);
    }

    pub fn note_partner(&self, partner: Rank) {
        let (me, mut waits) = (thread::current().id(), self.waits.lock());
        if let Some(wait) = waits.iter_mut().find(|wait| wait.thread == me) {
            wait.partner = Some(partner);
        }
    }

    /// A wait that goes on is reported again each time that it has doubled.
    fn overdue(&self) -> Vec<Wait> {
        let mut waits = self.waits.lock();
        let overdue = waits
            .iter_mut()
            .filter(|wait| wait.since.elapsed() >= wait.due);
        let postponed = overdue.map(|wait| {
            wait.due = wait.since.elapsed() * 2;
            wait.clone()
        });
        postponed.collect()
    }
}

fn describe(core: &Core, wait: &Wait) -> String {
    let Call {
        operation,
        bytes,
        target,
    } = wait.call;
    let what = match operation {
        Operation::Put | Operation::Get | Operation::Accumulate => {
            format!("{} of {bytes} bytes", operation.name())
        }
        Operation::Collective => format!("reduction, broadcast or gather of {bytes} bytes"),
        _ => operation.name().into(),
    };
    let unanswered = || {
        let network = core.mpi.try_lock_for(Duration::from_millis(100))?;
        network.as_ref()?.first_unanswered()
    };
    let whom = match (operation, target, wait.partner) {
        (Operation::Lock, Some(owner), _) => format!(", for the holder of a mutex of rank {owner}"),
        (_, Some(rank), _) | (_, _, Some(rank)) => format!(", for rank {rank}"),
        _ => unanswered().map_or(String::new(), |rank| format!(", for rank {rank}")),
    };
    let seconds = wait.since.elapsed().as_secs_f64();
    format!("watchdog: has waited {seconds:.1} s in {what}{whom}")
}

pub(super) fn start(core: Arc<Core>) -> std::io::Result<Background> {
    Background::start("ga-rs watchdog", move || {
        let watchdog = core.watchdog().expect("the watchdog is on");
        for wait in watchdog.overdue() {
            core.report(describe(&core, &wait));
        }
        (watchdog.patience / 4).clamp(Duration::from_millis(10), Duration::from_secs(1))
    })
}
