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
/// A transfer of up to this many bytes counts as a short call.
const SHORT_UP_TO: usize = 16 << 10;

/// Calls are counted in classes of size. Class 0 is for no bytes, and class `n` for up to 2^(n-1) bytes.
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

/// The totals of one operation, by class of size.
#[derive(Clone, Copy)]
struct BySize {
    operation: Operation,
    totals: [Total; SIZES],
}

struct Counts {
    /// By operation. An operation that has not been called has `None`.
    by_size: [Option<BySize>; OPERATIONS],
    /// Only for the operations that move data.
    by_target: BTreeMap<(Rank, Operation), Total>,
}

fn size_class(bytes: usize) -> usize {
    // The last class also takes the sizes whose next power of two would overflow.
    match bytes.min(size_limit(SIZES - 1) as usize) {
        0 => 0,
        bytes => bytes.next_power_of_two().ilog2() as usize + 1,
    }
}

/// The greatest size in a class.
fn size_limit(class: usize) -> u64 {
    if class == 0 { 0 } else { 1 << (class - 1) }
}

/// The number of calls that the time of `event` stands for, or 0 if `event` is not to be timed.
/// `is_direct` says that every operation goes straight to shared memory, with no network or check mode.
pub(super) fn weight(event: Event, is_direct: bool) -> u32 {
    thread_local!(static RANDOM: Cell<u32> = const { Cell::new(1) });
    let is_short = match event.operation {
        Operation::Wait | Operation::Fence => true,
        operation => operation.moves_data() && event.bytes <= SHORT_UP_TO,
    };
    if !is_short || !is_direct {
        return 1;
    }
    // A fixed period could fall in step with the program's loop. So a linear congruential generator, with
    // the constants of Numerical Recipes, picks the calls.
    let random = RANDOM.get().wrapping_mul(1664525).wrapping_add(1013904223);
    RANDOM.set(random);
    if random <= u32::MAX / SAMPLE {
        SAMPLE
    } else {
        0
    }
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
    /// Rank 0 makes sure that it can write the file, without changing what the file holds.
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
        let mut counts = self.counts.lock();
        let by_size = counts.by_size[operation as usize].get_or_insert_with(|| BySize {
            operation,
            totals: [Total::default(); SIZES],
        });
        by_size.totals[size_class(bytes)].add(bytes, time);
        if let Some(target) = target
            && operation.moves_data()
        {
            counts
                .by_target
                .entry((target, operation))
                .or_default()
                .add(bytes, time);
        }
    }

    /// This rank's entry in the profile.
    fn entry(&self, peak_global_bytes: usize) -> format::Rank {
        let counts = self.counts.lock();
        let mut operations = Vec::new();
        let mut waiting = Duration::ZERO;
        for BySize { operation, totals } in counts.by_size.iter().flatten() {
            for (class, total) in totals.iter().enumerate() {
                if total.calls == 0 {
                    continue;
                }
                operations.push(format::Operation {
                    operation: operation.name(),
                    size_up_to: size_limit(class),
                    calls: total.calls,
                    bytes: total.bytes,
                    seconds: total.time.as_secs_f64(),
                });
                if operation.is_waiting() {
                    waiting += total.time;
                }
            }
        }
        let traffic = counts
            .by_target
            .iter()
            .map(|(&(target, operation), total)| format::Traffic {
                operation: operation.access().expect("only accesses have a target"),
                target: target.index(),
                calls: total.calls,
                bytes: total.bytes,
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
        // If writing failed part of the way, the remaining ranks are still waiting to send their entries.
        entries.for_each(drop);
        if let Err(error) = written {
            report(unwritable(&self.path, error));
        }
    }
}
