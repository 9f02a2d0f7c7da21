//! `ga-rs bench`: runs `benchmarks/c/armci.c`, which is linked to `libarmci` as a user's program is.
//!
//! A row is one timed operation at one size, such as `get_8B`.

use crate::job::{self, Job};
use crate::{Result, text};
use armci as _;
use serde::Serialize;
use std::ffi::{CStr, CString, c_char, c_int};
use std::process::ExitCode;
use std::sync::{LazyLock, Mutex};

/// Time ARMCI's operations between two ranks
///
/// Rank 0 works on rank 1's memory, and the data of every row are checked. Put the two ranks on
/// different hosts to time the network.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  mpirun -n 2 ga-rs bench\n  mpirun -n 2 --host a,b ga-rs bench put get_8B --json"
)]
pub struct Options {
    /// Run only the rows whose names begin with one of these
    #[arg(value_name = "ROW")]
    rows: Vec<String>,
    /// About how long to spend on each row
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=60_000))]
    milliseconds: u32,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    name: String,
    microseconds: f64,
    bytes: usize,
}

#[derive(Default, Serialize)]
struct Results {
    mpi: String,
    hosts: Vec<String>,
    route: String,
    rows: Vec<Row>,
    /// How many rows will run. It is `None` on the rank that shows no progress.
    #[serde(skip)]
    planned: Option<usize>,
}

/// The functions that `rows.c` calls back fill this in.
static RESULTS: LazyLock<Mutex<Results>> = LazyLock::new(Mutex::default);

unsafe extern "C" {
    /// The name of a row, or null past the last row.
    safe fn ga_rs_bench_row(index: c_int) -> *const c_char;
    /// The benchmark's `main`.
    fn ga_rs_bench_run(argc: c_int, argv: *const *const c_char) -> c_int;
}

/// # Safety
/// `text` is a C string.
unsafe fn owned(text: *const c_char) -> String {
    // SAFETY: `text` ends in NUL, and is copied before this returns.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ga_rs_bench_begins(route: *const c_char) {
    // SAFETY: `rows.c` passes a C string.
    RESULTS.lock().unwrap().route = unsafe { owned(route) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ga_rs_bench_measured(name: *const c_char, bytes: usize, seconds: f64) {
    // SAFETY: `rows.c` passes a C string.
    let name = unsafe { owned(name) };
    let results = &mut *RESULTS.lock().unwrap();
    if let Some(planned) = results.planned {
        eprintln!("[{}/{planned}] {name}", results.rows.len() + 1);
    }
    let microseconds = seconds * 1e6;
    results.rows.push(Row {
        name,
        microseconds,
        bytes,
    });
}

fn row_names() -> Vec<String> {
    let pointers = (0..)
        .map(|index| ga_rs_bench_row(index))
        .take_while(|name| !name.is_null());
    // SAFETY: the names are C strings.
    pointers.map(|name| unsafe { owned(name) }).collect()
}

/// The rows whose names begin with one of `wanted`, or all rows if `wanted` is empty.
fn select(wanted: &[String]) -> Result<Vec<String>> {
    let mut names = row_names();
    let begins = |name: &str, start: &str| name.to_lowercase().starts_with(&start.to_lowercase());
    for start in wanted {
        if !names.iter().any(|name| begins(name, start)) {
            return Err(format!(
                "no row begins with {start:?}. The rows are {}",
                names.join(", ")
            ));
        }
    }
    names.retain(|name| wanted.is_empty() || wanted.iter().any(|start| begins(name, start)));
    Ok(names)
}

fn table(results: &Results) -> String {
    let Results { mpi, route, .. } = results;
    let hosts = results.hosts.join(" to ");
    let mut table = format!("{mpi}, from {hosts} by the {route} route\n");
    table += &format!("{:24}{:>14}{:>10}\n", "Row", "Microseconds", "GB/s");
    for Row {
        name,
        microseconds,
        bytes,
    } in &results.rows
    {
        table += &format!("{name:24}{microseconds:14.3}");
        if *bytes > 0 {
            let gigabytes_per_second = *bytes as f64 / microseconds / 1e3;
            table += &format!("{gigabytes_per_second:10.3}");
        }
        table += "\n";
    }
    table
}

/// The rows that `job` is to time, or the reason why the job cannot run the benchmark.
fn rows_to_time(job: &Job, options: &Options) -> Result<Vec<String>> {
    if let Some(problem) = job.launcher_problem() {
        return Err(problem);
    }
    let size = job.size();
    if size != 2 {
        return Err(format!(
            "bench needs 2 ranks, not {size}: run `mpirun -n 2 ga-rs bench`"
        ));
    }
    select(&options.rows)
}

/// Calls the benchmark's `main`, which records its times in [`RESULTS`]. MPI runs while `_job` lives.
fn time_rows(_job: &Job, rows: Vec<String>, milliseconds: u32) {
    let words = ["ga-rs".into(), milliseconds.to_string()]
        .into_iter()
        .chain(rows);
    let words: Vec<_> = words
        .map(|word| CString::new(word).expect("no NUL"))
        .collect();
    let argv: Vec<_> = words
        .iter()
        .map(|word| word.as_ptr())
        .chain([std::ptr::null()])
        .collect();
    // SAFETY: these are arguments as `main` takes them, and MPI is running.
    unsafe { ga_rs_bench_run(words.len() as c_int, argv.as_ptr()) };
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let job = Job::start();
    let rows = match rows_to_time(&job, options) {
        Ok(rows) => rows,
        Err(cause) if job.is_reporter() => return Err(cause),
        // Every rank meets the same error, and the user needs to read it only once.
        Err(_) => return Ok(ExitCode::SUCCESS),
    };
    let hosts = job.gather(&job::host_name());
    if job.is_reporter() {
        RESULTS.lock().unwrap().planned = Some(rows.len());
    }
    time_rows(&job, rows, options.milliseconds);

    let results = &mut *RESULTS.lock().unwrap();
    results.mpi = job::mpi_name();
    results.hosts = hosts;
    if job.is_reporter() {
        if options.json {
            text::print_json(results)?;
        } else {
            text::print(&table(results))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
