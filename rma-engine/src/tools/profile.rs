//! Counting calls, and writing them out in the format of `docs/profile-format.md`.

use super::event::{Event, Operation};
use super::profile_format::{self as format, FORMAT, VERSION};
use crate::mpi::{Comm, report};
use crate::sys::available::field;
use crate::{Rank, Route};
use parking_lot::Mutex;
use serde_json::json;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Reading the clock costs more than a short call on shared memory, so one in this many is timed.
const SAMPLE: u32 = 16;
const SHORT_UP_TO: usize = 16 << 10;

/// No bytes, and then up to each power of two.
const SIZES: usize = 65;
const OPERATIONS: usize = Operation::Shutdown as usize + 1;

pub(crate) struct Profile {
    path: PathBuf,
    start: Instant,
    counts: Mutex<Counts>,
}

#[derive(Clone, Copy, Default)]
struct Total {
    calls: u64,
    bytes: u64,
    time: Duration,
}

struct Counts {
    by_size: [Option<(Operation, [Total; SIZES])>; OPERATIONS],
    by_target: BTreeMap<(Rank, Operation), Total>,
}

/// The number of calls that the time of this one stands for, or 0 if it is not to be timed.
/// `is_plain` says that every operation is a plain matter of shared memory.
pub(super) fn weight(event: Event, is_plain: bool) -> u32 {
    thread_local!(static DICE: Cell<u32> = const { Cell::new(1) });
    let is_short = match event.operation {
        Operation::Wait | Operation::Fence => true,
        operation => operation <= Operation::Rmw && event.bytes <= SHORT_UP_TO,
    };
    if !is_short || !is_plain {
        return 1;
    }
    // A fixed period could fall in step with the program's loop.
    DICE.set(DICE.get().wrapping_mul(1664525).wrapping_add(1013904223));
    SAMPLE * u32::from(DICE.get() <= u32::MAX / SAMPLE)
}

impl Total {
    fn add(&mut self, bytes: usize, time: Duration) {
        self.calls += 1;
        self.bytes = self.bytes.saturating_add(bytes as u64);
        self.time += time;
    }
}

fn unwritable(path: &Path, error: io::Error) -> String {
    format!("GA_RS_PROFILE: cannot write {}: {error}", path.display())
}

impl Profile {
    /// Rank 0 makes sure that it can write the file, and leaves what the file holds.
    pub fn new(path: &Path, rank: Rank) -> Result<Profile, String> {
        let mut path = path.to_owned();
        if rank == Rank(0) {
            let opened = File::options().append(true).create(true).open(&path);
            let absolute = opened.and_then(|_| std::path::absolute(&path));
            path = absolute.map_err(|error| unwritable(&path, error))?;
        }
        let counts = Mutex::new(Counts {
            by_size: [None; OPERATIONS],
            by_target: BTreeMap::new(),
        });
        let start = Instant::now();
        Ok(Profile {
            path,
            start,
            counts,
        })
    }

    pub(super) fn record(&self, event: Event, time: Duration) {
        let Event {
            operation,
            bytes,
            target,
        } = event;
        let size = match bytes.min(1 << 63) {
            0 => 0,
            bytes => bytes.next_power_of_two().ilog2() as usize + 1,
        };
        let mut counts = self.counts.lock();
        let sizes = &mut counts.by_size[operation as usize];
        sizes
            .get_or_insert_with(|| (operation, [Total::default(); SIZES]))
            .1[size]
            .add(bytes, time);
        if let Some(target) = target.filter(|_| operation <= Operation::Rmw) {
            counts
                .by_target
                .entry((target, operation))
                .or_default()
                .add(bytes, time);
        }
    }

    /// This rank's entry.
    fn entry(&self, peak_global_bytes: usize) -> format::Rank {
        let counts = self.counts.lock();
        let (mut operations, mut waiting) = (Vec::new(), Duration::ZERO);
        for (operation, sizes) in counts.by_size.iter().flatten() {
            for (size, total) in sizes
                .iter()
                .enumerate()
                .filter(|(_, total)| total.calls != 0)
            {
                operations.push(format::Operation {
                    operation: operation.name(),
                    size_up_to: size.checked_sub(1).map_or(0, |power| 1 << power),
                    calls: total.calls,
                    bytes: total.bytes,
                    seconds: total.time.as_secs_f64(),
                });
                use Operation::{Barrier, Collective, Fence, Lock, Wait};
                if matches!(operation, Wait | Fence | Lock | Barrier | Collective) {
                    waiting += total.time;
                }
            }
        }
        let traffic =
            counts
                .by_target
                .iter()
                .map(|(&(target, operation), &Total { calls, bytes, .. })| {
                    use format::Access::{Accumulate, Get, Put, Rmw};
                    let (operation, target) = (
                        [Put, Get, Accumulate, Rmw][operation as usize],
                        target.index(),
                    );
                    format::Traffic {
                        operation,
                        target,
                        calls,
                        bytes,
                    }
                });
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        format::Rank {
            host: mpi::environment::processor_name().unwrap_or_default(),
            seconds: self.start.elapsed().as_secs_f64(),
            peak_resident_bytes: field(&status, "VmHWM:").unwrap_or(0) * 1024,
            peak_global_bytes: peak_global_bytes as u64,
            waiting_seconds: waiting.as_secs_f64(),
            operations,
            traffic: traffic.collect(),
        }
    }

    /// Collective over the `ranks` of `comm`, once all have finished. Rank 0 holds one entry at a time.
    pub fn write(&self, comm: Comm, ranks: usize, route: Route, peak_global_bytes: usize) {
        let entry = serde_json::to_vec(&self.entry(peak_global_bytes)).expect("plain data");
        let mut entries = comm.collect_at_first(entry, ranks);
        if comm.rank() != Rank(0) {
            return;
        }
        let program = std::env::args_os()
            .next()
            .map(PathBuf::from)
            .unwrap_or_default();
        let program = json!(program.file_name().unwrap_or_default().to_string_lossy());
        let written = File::create(&self.path).and_then(|file| {
            let mut file = BufWriter::new(file);
            write!(
                file,
                r#"{{"format":"{FORMAT}","version":{VERSION},"program":{program},"#
            )?;
            write!(file, r#""route":"{route}","ranks":["#)?;
            for (rank, entry) in entries.by_ref().enumerate() {
                file.write_all(if rank == 0 { b"\n" } else { b",\n" })?;
                file.write_all(&entry)?;
            }
            file.write_all(b"\n]}\n")?;
            file.flush()
        });
        entries.for_each(drop);
        if let Err(error) = written {
            report(unwritable(&self.path, error));
        }
    }
}
