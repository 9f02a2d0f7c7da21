//! One run of one contender.

use crate::Result;
use crate::contenders::Contender;
use crate::options::{Hosts, Options};
use std::process::Command;

/// A shell script that pins a rank, with its threads, to one core. `$0` lists the core of each rank.
const PIN: &str = r#"rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:?the launcher gave no rank}}
exec taskset -c "$(echo "$0" | cut -d, -f$((rank + 1)))" "$@""#;

/// The first two cores that this process may use.
fn two_cores() -> Result<[usize; 2]> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let list = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"))
        .ok_or("/proc/self/status lists no cores")?;
    let mut cores = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse::<usize>()?..=last.parse()?);
    }
    let two = cores.first_chunk().copied();
    Ok(two.ok_or("timing needs two cores, and this process may use one")?)
}

/// The time that one run has measured for one row.
pub struct Time {
    pub row: String,
    pub microseconds: f64,
}

/// Reads the lines "row NAME MICROSECONDS" of a contender's output.
fn parse_times(output: &str) -> Result<Vec<Time>> {
    let mut times = Vec::new();
    for line in output.lines().filter_map(|line| line.strip_prefix("row ")) {
        let (row, microseconds) = line.split_once(' ').ok_or("a row has no time")?;
        times.push(Time {
            row: row.into(),
            microseconds: microseconds.parse()?,
        });
    }
    Ok(times)
}

/// The placement of the ranks, as `tools/mpi-run` takes it.
fn placement(hosts: Hosts, has_spare_rank: bool) -> &'static str {
    match hosts {
        Hosts::One if has_spare_rank => "3",
        Hosts::One => "2",
        Hosts::Two if has_spare_rank => "AABB",
        Hosts::Two => "AB",
    }
}

/// The core of each rank, as [`PIN`] takes it.
///
/// Every contender gets the same two cores. A spare rank is the last rank of its host, and shares the
/// core of the rank before it.
fn cores_of_ranks(hosts: Hosts, has_spare_rank: bool) -> Result<String> {
    let [a, b] = two_cores()?;
    Ok(match hosts {
        Hosts::One if has_spare_rank => format!("{a},{b},{b}"),
        Hosts::Two if has_spare_rank => format!("{a},{a},{b},{b}"),
        _ => format!("{a},{b}"),
    })
}

pub fn run(contender: &Contender, hosts: Hosts, options: &Options) -> Result<Vec<Time>> {
    let Contender { name, settings, .. } = contender;
    let placement = placement(hosts, settings.spare_rank);
    let cores = cores_of_ranks(hosts, settings.spare_rank)?;
    let default_milliseconds = if hosts == Hosts::One { 20 } else { 50 };
    let milliseconds = options.milliseconds.unwrap_or(default_milliseconds);
    // Two minutes, and a second more for each millisecond that is spent on a row.
    let time_limit_seconds = 120 + milliseconds;
    let variables = settings.env.iter();
    let output = Command::new("timeout")
        .args(["--kill-after=10", &time_limit_seconds.to_string()])
        .arg(harness::root().join("tools/mpi-run"))
        .args([placement, "sh", "-c", PIN, &cores, "env"])
        .arg(format!("HARNESS_PLACEMENT={placement}"))
        .args(variables.map(|(name, value)| format!("{name}={value}")))
        .arg(&contender.program)
        .arg(milliseconds.to_string())
        .args(&options.rows)
        .env("MPI_RUN_YIELD", if settings.yields { "1" } else { "0" })
        .env("OPENBLAS_NUM_THREADS", "1")
        .output()?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        let status = output.status;
        return Err(format!("{name} failed on {placement} ({status}):\n{stdout}{stderr}").into());
    }
    parse_times(&stdout)
}
