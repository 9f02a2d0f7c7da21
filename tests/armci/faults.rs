//! Ranks that die, resources that run out, memory that cannot be shared, and other processes.

use crate::programs::{CASES, pass, unshare};
use harness::{Job, Mpi, Outcome};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

/// Checks that `case` ends the job with a failure, and that no rank's memory outlives the job. A
/// hang is caught too, because the harness fails a job that passes its time limit.
fn ends_and_leaves_nothing(job: Job, case: &str) {
    let outcome = job.clone().time_limit(60).run(&*CASES, &[case]);
    let lines = outcome.assert_failure(&[]).output.lines();
    let ranks: Vec<_> = lines
        .filter_map(|line| line.strip_suffix(" holds only nameless memory"))
        .map(|line| Path::new("/proc").join(line.trim_start_matches("process ")))
        .collect();
    assert_eq!(ranks.len(), job.size(), "{}", outcome.output);
    assert!(!outcome.output.contains("FAILED"), "{}", outcome.output);
    // Memory that has no name in a file system is freed when the last process that holds it ends.
    // So it is enough to wait until no rank has any mappings.
    let holds_memory = |rank: &Path| fs::read(rank.join("maps")).is_ok_and(|maps| !maps.is_empty());
    let all_gone = (0..200).any(|_| {
        thread::sleep(Duration::from_millis(50));
        !ranks.iter().any(|rank| holds_memory(rank))
    });
    assert!(all_gone, "one of {ranks:?} is still running");
}

#[test]
fn a_killed_rank_ends_the_job() {
    for case in [
        "killed_during_an_allocation",
        "killed_during_an_accumulate",
        "killed_holding_a_mutex",
        "killed_in_a_barrier",
    ] {
        ends_and_leaves_nothing(Job::ranks(3), case);
    }
}

#[test]
fn a_killed_rank_ends_the_job_on_other_hosts() {
    ends_and_leaves_nothing(Job::over_ucx("AAB"), "killed_while_its_helper_serves");
    ends_and_leaves_nothing(Job::over_rma("AB"), "killed_holding_a_mutex");
}

/// The cause that every rank gave for a failed allocation.
#[track_caller]
fn common_cause(outcome: &Outcome, ranks: usize) -> &str {
    let lines = outcome.assert_success().output.lines();
    let causes: Vec<_> = lines
        .filter_map(|line| {
            line.split_once("ARMCI_Malloc: ")?
                .1
                .split_once(" (this rank")
        })
        .map(|(cause, _)| cause)
        .collect();
    assert_eq!(causes, vec![causes[0]; ranks], "{}", outcome.output);
    causes[0]
}

#[test]
fn a_limit_on_one_rank_gives_all_the_same_error() {
    let outcome = pass(&CASES, &Job::over_ucx("ABA"), &["short_of_address_space"]);
    let cause = common_cause(&outcome, 3);
    assert!(cause.contains("ulimit -v"), "{cause}");
}

#[test]
fn allocation_needs_no_descriptor() {
    pass(&CASES, &Job::ranks(3), &["allocation_needs_no_descriptor"]);
}

/// Runs each rank in new namespaces, after the shell command `first`.
fn inside(namespaces: &[&'static str], first: &str, job: Job, cases: &[&str]) -> Option<Outcome> {
    let script = format!(r#"{first} && exec "$@""#);
    let rest = ["sh", "-c", &script, "sh", CASES.to_str().unwrap()];
    // MPI's own shared memory would not work across these namespaces, so MPI must use TCP.
    let job = match Mpi::current() {
        Mpi::OpenMpi => job.env("OMPI_MCA_btl", "self,tcp"),
        Mpi::Mpich => job
            .env("UCX_TLS", "tcp,self")
            .env("MPIR_CVAR_CH4_CMA_ENABLE", 0),
    };
    Some(job.run(
        "unshare",
        &[&unshare(namespaces)?, &rest[..], cases].concat(),
    ))
}

/// The ranks see a mock control group of 512 MiB, in both of Linux's layouts.
#[test]
fn a_full_control_group_gives_all_the_same_error() {
    let mock = "mount -t tmpfs mock /sys/fs/cgroup && (cd /sys/fs/cgroup && mkdir memory &&
        echo 536870912 | tee memory.max >memory/memory.limit_in_bytes &&
        echo 0 | tee memory.current >memory/memory.usage_in_bytes)";
    if let Some(outcome) = inside(
        &["--mount"],
        mock,
        Job::over_ucx("AB"),
        &["short_of_memory"],
    ) {
        let cause = common_cause(&outcome, 2);
        let (_, rest) = cause.split_once("1073741824 bytes wanted, ").expect(cause);
        let available: u64 = rest.split(' ').next().unwrap().parse().expect(cause);
        // Some room is kept back, for page tables among other things.
        assert!((480 << 20..512 << 20).contains(&available), "{cause}");
    }
}

/// Cases that check the routes and the data. The runner also checks the route to each rank before
/// it runs them.
const ROUTES_AND_DATA: [&str; 2] = ["domains_are_equal_runs_of_consecutive_ranks", "stress"];

fn memory_is_shared(namespaces: &[&'static str], first: &str) {
    if let Some(outcome) = inside(namespaces, first, Job::ranks(2), &ROUTES_AND_DATA) {
        let outcome = outcome.assert_success().assert_printed(&["ok stress"]);
        assert!(!outcome.output.contains("ga-rs:"), "{}", outcome.output);
    }
}

/// Apptainer starts each rank in a user namespace of its own, as this test does.
#[test]
fn ranks_in_sibling_user_namespaces() {
    memory_is_shared(&["--user", "--map-root-user"], "true");
}

#[test]
fn ranks_in_separate_pid_namespaces() {
    memory_is_shared(&["--pid", "--fork", "--kill-child", "--mount-proc"], "true");
}

/// Hides the other ranks' entries in `/proc`, as the mount option `hidepid` does. The rest of
/// `/proc` stays visible, because MPI needs it.
#[test]
fn ranks_that_cannot_see_each_other_in_proc() {
    let hide = "sleep 1 && for entry in $(pgrep -f armci-cases); do
        [ $entry = $$ ] || mount -t tmpfs hidden /proc/$entry 2>/dev/null; done; true";
    memory_is_shared(&["--mount"], hide);
}

#[test]
fn ranks_in_separate_network_namespaces_use_mpi_and_say_so_once() {
    if !is_root() {
        return harness::skip("only root can give a running rank a network namespace");
    }
    let job = Job::ranks(2).env("ARMCI_TEST_SHARING", "AB");
    let cases = [&["enter_separate_network_namespaces"], &ROUTES_AND_DATA[..]].concat();
    let output = pass(&CASES, &job, &cases).output;
    assert_eq!(output.matches("cannot share memory").count(), 1, "{output}");
}

fn is_root() -> bool {
    // SAFETY: `geteuid` has no precondition.
    unsafe { libc::geteuid() == 0 }
}

#[test]
fn another_user_cannot_open_our_memory() {
    if !is_root() {
        return harness::skip("only root can become another user");
    }
    pass(
        &CASES,
        &Job::ranks(2),
        &["another_user_cannot_open_our_memory"],
    );
}

#[test]
fn forked_children() {
    let case = "forked_children_keep_nothing_and_hold_nothing_up";
    pass(&CASES, &Job::over_ucx("AABB"), &[case]);
}

#[test]
#[ignore = "long"]
fn soak_on_two_hosts() {
    let job = Job::over_ucx("AAB")
        .env("ARMCI_TEST_SOAK", 1200)
        .time_limit(1500);
    println!("{}", pass(&CASES, &job, &["soak"]).output);
}
