//! Reporting calls that last long. A thread does it, so that a call blocked inside MPI is seen too.

#![forbid(unsafe_code)]

use super::event::{Event, Operation};
use crate::collective::Collectives;
use crate::mpi::report;
use crate::sys::thread::Background;
use crate::transport::Network;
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
    event: Event,
    since: Instant,
    /// When to report it next.
    due: Duration,
}

impl Watchdog {
    pub fn new(patience: Duration) -> Watchdog {
        let waits = Mutex::default();
        Watchdog { patience, waits }
    }

    pub(super) fn enter(&self, event: Event) {
        self.waits.lock().push(Wait {
            thread: thread::current().id(),
            event,
            since: Instant::now(),
            due: self.patience,
        });
    }

    pub(super) fn leave(&self) {
        let me = thread::current().id();
        self.waits.lock().retain(|wait| wait.thread != me);
    }

    pub fn start(
        self: Arc<Self>,
        network: Arc<Network>,
        collectives: Arc<Collectives>,
    ) -> std::io::Result<Background> {
        Background::start("ga-rs watchdog", move || {
            for wait in self.overdue() {
                report(describe(&wait, &network, &collectives));
            }
            (self.patience / 4).clamp(Duration::from_millis(10), Duration::from_secs(1))
        })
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

fn describe(wait: &Wait, network: &Network, collectives: &Collectives) -> String {
    let Event {
        operation,
        bytes,
        target,
    } = wait.event;
    let what = match operation {
        Operation::Put | Operation::Get | Operation::Accumulate => {
            format!("{} of {bytes} bytes", operation.name())
        }
        Operation::Collective => format!("reduction, broadcast or gather of {bytes} bytes"),
        _ => operation.name(),
    };
    let partner = || (operation >= Operation::Barrier).then(|| collectives.partner());
    let whom = match (
        operation,
        target
            .or_else(|| network.first_unanswered())
            .or_else(partner),
    ) {
        (Operation::Lock, Some(owner)) => format!(", for the holder of a mutex of rank {owner}"),
        (_, Some(rank)) => format!(", for rank {rank}"),
        (_, None) => String::new(),
    };
    let seconds = wait.since.elapsed().as_secs_f64();
    format!("watchdog: has waited {seconds:.1} s in {what}{whom}")
}
