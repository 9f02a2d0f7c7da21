//! One run of one contender.

use crate::Result;
use crate::contenders::Contender;
use crate::options::{Hosts, Options};
use std::process::Command;

/// Pins a rank, and so its threads, to its entry in the list of cores `$0`.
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

/// Returns each row's name and microseconds.
pub fn run(contender: &Contender, hosts: Hosts, options: &Options) -> Result<Vec<(String, f64)>> {
    let Contender { name, settings, .. } = contender;
    let [a, b] = two_cores()?;
    // Everyone gets the same two cores. A spare rank is the last on its host.
    let (placement, cores) = match (hosts, settings.spare_rank) {
        (Hosts::One, false) => ("2", format!("{a},{b}")),
        (Hosts::One, true) => ("3", format!("{a},{b},{b}")),
        (Hosts::Two, false) => ("AB", format!("{a},{b}")),
        (Hosts::Two, true) => ("AABB", format!("{a},{a},{b},{b}")),
    };
    let usual = if hosts == Hosts::One { 20 } else { 50 };
    let milliseconds = options.milliseconds.unwrap_or(usual);
    let variables = settings.env.iter();
    let output = Command::new("timeout")
        .args(["--kill-after=10", &(120 + milliseconds).to_string()])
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
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|all| String::from_utf8_lossy(all));
    if !output.status.success() {
        let status = output.status;
        return Err(format!("{name} failed on {placement} ({status}):\n{stdout}{stderr}").into());
    }
    let rows = stdout.lines().filter_map(|line| line.strip_prefix("row "));
    rows.map(|line| {
        let (row, microseconds) = line.split_once(' ').ok_or("a row has no time")?;
        Ok((row.into(), microseconds.parse()?))
    })
    .collect()
}
