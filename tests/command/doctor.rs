//! `ga-rs doctor`, on healthy jobs and on ones with planted problems.

use crate::support::{GA_RS, folder, json_in};
use harness::{Job, Mpi, Outcome, compile, root, skip};
use serde_json::{Value, json};
use std::fs;
use std::process::Command;

/// The problems of one kind.
fn problems<'a>(diagnosis: &'a Value, kind: &str) -> Vec<&'a Value> {
    let all = diagnosis["problems"].as_array().unwrap();
    all.iter()
        .filter(|problem| problem["kind"] == kind)
        .collect()
}

/// Runs a shell script on each rank, with `$rank` set to the rank's number. `ga-rs doctor --json`
/// is appended to the script's last command.
fn from_script(job: Job, script: &str) -> Outcome {
    let script =
        format!("rank=${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}; {script} \"$0\" doctor --json");
    job.run("bash", &["-c", &script, GA_RS])
}

#[test]
fn a_healthy_job_has_no_problem_and_keeps_the_last_profile() {
    let profile = folder().join("run.json");
    fs::write(&profile, "earlier").unwrap();
    let job = Job::ranks(1).env("GA_RS_PROFILE", profile.display());
    let lines = [
        "1 rank on 1 host",
        "MPI_THREAD_MULTIPLE",
        "Route     shared: ",
        "GA_RS_PROFILE=/",
        "are right",
        "No problem found.",
    ];
    job.run(GA_RS, &["doctor"])
        .assert_success()
        .assert_printed(&lines);
    assert_eq!(fs::read_to_string(profile).unwrap(), "earlier");
}

#[test]
fn two_hosts_are_described_on_both_routes() {
    for route in ["served", "rma"] {
        let job = Job::over_ucx("ABA")
            .with_tcp_windows()
            .env("GA_RS_ROUTE", route);
        let diagnosis = json_in(&job.run(GA_RS, &["doctor", "--json"]));
        assert!(
            diagnosis["route"] == route && diagnosis["check_passed"] == true,
            "{diagnosis}"
        );
        let better = diagnosis["passed_over"].as_array().unwrap();
        assert!(route == "served" || better[2] == "MPI's messages: GA_RS_ROUTE=rma");
        let of_each = |list: &str, field: &str| -> Value {
            diagnosis[list]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| item[field].clone())
                .collect()
        };
        assert_eq!(of_each("hosts", "ranks"), json!([[0, 2], [1]]));
        assert_eq!(of_each("hosts", "shares_memory"), json!([true, true]));
        assert_eq!(of_each("latencies", "target"), json!([2, 1]));
        assert_eq!(of_each("latencies", "route"), json!(["shared", route]));
    }
}

#[test]
fn crowding_blas_threads_and_a_small_address_space_are_found() {
    let script = r"[[ $rank == 0 ]] || export MKL_NUM_THREADS=4
        ulimit -v 2000000 -n 500
        exec taskset -c $(grep -oP 'Cpus_allowed_list:\s*\K\d+' /proc/self/status)";
    let outcome = from_script(Job::ranks(3), script);
    let phrases = [
        "3 ranks on 1 core, so they take turns: start at most 1",
        "give every rank MKL_NUM_THREADS=1",
    ];
    let diagnosis = json_in(outcome.assert_failure(&phrases));
    assert_eq!(problems(&diagnosis, "cores")[0]["ranks"], json!([0, 1, 2]));
    assert_eq!(problems(&diagnosis, "blas")[0]["ranks"], json!([1, 2]));
    let host = &diagnosis["hosts"][0];
    assert_eq!(
        host["limits"],
        json!({"address_space_bytes": 2_048_000_000, "open_files": 500})
    );
    let limit_binds = host["available_bytes"].as_u64().unwrap() > 2_048_000_000;
    assert_eq!(
        problems(&diagnosis, "address-space").len(),
        usize::from(limit_binds)
    );
    assert_eq!(diagnosis["check_passed"], true);
}

#[test]
fn ranks_that_cannot_share_memory_are_found() {
    let filter = compile(
        "no_memfd.so",
        ["-shared", "-fPIC", "tests/command/no_memfd.c"],
    );
    let job = Job::ranks(2).env("FILTER", filter.display());
    let outcome = from_script(job, r#"LD_PRELOAD="$FILTER $LD_PRELOAD" exec"#);
    let diagnosis = json_in(outcome.assert_failure(&["memfd_create allowed"]));
    assert_eq!(problems(&diagnosis, "sharing")[0]["ranks"], json!([0, 1]));
    assert_eq!(diagnosis["hosts"][0]["shares_memory"], false);
    assert!(diagnosis["route"] == "served" && diagnosis["check_passed"] == true);
}

#[test]
fn misspelt_variables_are_found_even_if_the_runtime_does_not_start() {
    let job = Job::ranks(2)
        .env("GA_RS_ROUTE", "fast")
        .env("ga_rs_bulk", "windows");
    let outcome = from_script(
        job,
        "[[ $rank == 0 ]] || export GA_RS_PROFIEL=x GA_RS_TURBO=1; exec",
    );
    let phrases = [
        "is not a choice",
        "did you mean GA_RS_PROFILE?",
        "did you mean GA_RS_BULK?",
        "GA_RS_TURBO is not a setting",
    ];
    let diagnosis = json_in(outcome.assert_failure(&phrases));
    let ranks = problems(&diagnosis, "variable")
        .into_iter()
        .map(|problem| problem["ranks"].clone());
    assert_eq!(ranks.collect::<Value>(), json!([[0, 1], [1], [1]]));
    assert!(diagnosis["check_passed"] == false && diagnosis["route"].is_null());
}

#[test]
fn the_launcher_of_another_mpi_is_found() {
    let other = match Mpi::current() {
        Mpi::OpenMpi => "/usr/bin/mpicc.mpich",
        Mpi::Mpich => "/usr/bin/mpicc.openmpi",
    };
    if !fs::exists(other).unwrap() {
        return skip("it needs both of Debian's MPIs");
    }
    let mut launch = Command::new("timeout");
    launch
        .arg("60")
        .arg(root().join("tools/mpi-run"))
        .args(["2", GA_RS, "doctor"]);
    let output = launch
        .env("MPICC", other)
        .env_remove("MPIEXEC")
        .output()
        .unwrap();
    if String::from_utf8_lossy(&output.stderr).contains("unsupported PMI version") {
        return skip("this MPI refuses the launcher by itself");
    }
    let reports = String::from_utf8_lossy(&output.stdout)
        .matches("belongs to another MPI")
        .count();
    assert_eq!((output.status.code(), reports), (Some(1), 1), "{output:?}");
}
