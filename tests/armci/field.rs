//! Faults that users of other ARMCI runtimes have met, where the scenario needs a special job.
//! The others are default cases, which the suite's long runs repeat at full size.

use crate::global_arrays;
use crate::programs::{CASES, full_size, pass, served};
use harness::{Job, Mpi, run_tool};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

/// The arguments of `unshare` that make the given namespaces, if this user may.
fn unshare(namespaces: &[&'static str]) -> Option<Vec<&'static str>> {
    let as_root = [&["--map-root-user"], namespaces].concat();
    let allowed = [namespaces.to_vec(), as_root].into_iter().find(|options| {
        let probe = Command::new("unshare").args(options).arg("true").output();
        probe.is_ok_and(|probe| probe.status.success())
    });
    if allowed.is_none() {
        harness::skip(&format!("unshare {namespaces:?} is not allowed here"));
    }
    allowed
}

#[test]
fn large_array_in_a_container_with_a_small_dev_shm() {
    let Some(program) = global_arrays::cases() else {
        return;
    };
    let Some(options) = unshare(&["--mount"]) else {
        return;
    };
    // The whole job shares one private /dev/shm, which goes with it.
    let script = r#"mount -t tmpfs -o size=64m tmpfs /dev/shm && exec timeout 120 "$@""#;
    let mut job = Command::new("unshare");
    job.args(options).args(["sh", "-c", script, "sh"]);
    job.arg(harness::root().join("tools/mpi-run")).arg("2");
    let case = "half_gibibyte_array_is_filled_and_summed";
    job.arg(program).arg(case).env("MPI_RUN_YIELD", "1");
    assert!(run_tool(&mut job).contains(&format!("ok {case}")));
}

#[test]
fn killed_rank_ends_the_job_and_leaves_nothing() {
    let outcome = Job::ranks(3).run(&*CASES, &["rank_is_killed_with_many_live_arrays"]);
    outcome.assert_failure(&[]);
    let lines = outcome.output.lines();
    let ranks: Vec<_> = lines
        .filter_map(|line| line.strip_suffix(" holds only nameless memory"))
        .map(|line| Path::new("/proc").join(line.trim_start_matches("process ")))
        .collect();
    assert_eq!(ranks.len(), 3, "{}", outcome.output);
    // Nameless memory goes with the last process that holds it.
    let holds_memory = |rank: &Path| fs::read(rank.join("maps")).is_ok_and(|maps| !maps.is_empty());
    let all_gone = (0..200).any(|_| {
        thread::sleep(Duration::from_millis(50));
        !ranks.iter().any(|rank| holds_memory(rank))
    });
    assert!(all_gone, "one of {ranks:?} is still running");
}

#[test]
fn one_rank_with_no_launcher() {
    let mut rank = Command::new("timeout");
    rank.arg("120")
        .arg(&*CASES)
        .args(["single_values", "stress"]);
    rank.envs([
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "self"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("UCX_NET_DEVICES", "lo"),
    ]);
    assert!(run_tool(&mut rank).contains("ok stress"));
}

#[test]
fn two_pairs_initialise_at_once_and_a_fifth_rank_never_does() {
    for job in [Job::ranks(5), served("ABABA")] {
        pass(&CASES, &job, &["disjoint_pairs_initialise_at_once"]);
    }
}

#[test]
fn eight_ranks_share_a_fixed_total_of_work() {
    let case = "counter_accumulate_and_sync_work_is_shared_out";
    pass(&CASES, &Job::ranks(8), &[case]);
}

/// Each rank has its own PID namespace, so neither can open the other's memory.
#[test]
fn same_host_name_but_memory_cannot_be_shared() {
    let Some(mut arguments) = unshare(&["--pid", "--fork", "--kill-child", "--mount-proc"]) else {
        return;
    };
    let job = match Mpi::current() {
        Mpi::OpenMpi => Job::ranks(2).env("OMPI_MCA_btl", "self,tcp"),
        Mpi::Mpich => Job::ranks(2).env("UCX_TLS", "tcp,self"),
    };
    arguments.extend([
        CASES.to_str().unwrap(),
        "domains_are_equal_runs_of_consecutive_ranks",
        "stress",
    ]);
    let job = job.env("ARMCI_TEST_SHARING", "AB");
    let outcome = job.run("unshare", &arguments);
    outcome.assert_success().assert_printed(&["ok stress"]);
}

#[test]
#[ignore = "long"]
fn five_gibibytes_on_one_rank() {
    for job in [Job::ranks(2), served("AB")] {
        pass(&CASES, &full_size(job), &["sizes_beyond_int"]);
    }
}
