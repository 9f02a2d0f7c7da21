//! Ranks that die, resources that run out, memory that cannot be shared, and other processes.

use crate::programs::{CASES, pass, rma, served, unshare};
use harness::{Job, Mpi, Outcome};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

/// The harness fails a job that passes its time limit.
fn ends_and_leaves_nothing(job: Job, case: &str) {
    let outcome = job.clone().time_limit(60).run(&*CASES, &[case]);
    let lines = outcome.assert_failure(&[]).output.lines();
    let ranks: Vec<_> = lines
        .filter_map(|line| line.strip_suffix(" holds only nameless memory"))
        .map(|line| Path::new("/proc").join(line.trim_start_matches("process ")))
        .collect();
    assert_eq!(ranks.len(), job.size(), "{}", outcome.output);
    assert!(!outcome.output.contains("FAILED"), "{}", outcome.output);
    // Nameless memory goes with the last process that holds it.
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
    ends_and_leaves_nothing(served("AAB"), "killed_while_its_helper_serves");
    ends_and_leaves_nothing(rma("AB"), "killed_holding_a_mutex");
}

#[track_caller]
fn all_say(outcome: &Outcome, ranks: usize, phrase: &str) {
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
    assert!(causes[0].contains(phrase), "{}", causes[0]);
}

#[test]
fn a_limit_on_one_rank_gives_all_the_same_error() {
    for (case, phrase) in [
        ("short_of_address_space", "ulimit -v"),
        ("short_of_descriptors", "ulimit -n"),
    ] {
        all_say(&pass(&CASES, &served("ABA"), &[case]), 3, phrase);
    }
}

/// Runs each rank in new namespaces, after a shell command.
fn inside(namespaces: &[&'static str], first: &str, job: Job, cases: &[&str]) -> Option<Outcome> {
    let script = format!(r#"{first} && exec "$@""#);
    let rest = ["sh", "-c", &script, "sh", CASES.to_str().unwrap()];
    // MPI's own shared memory would not work either.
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
    if let Some(outcome) = inside(&["--mount"], mock, served("AB"), &["short_of_memory"]) {
        all_say(
            &outcome,
            2,
            "1073741824 bytes wanted, 528482304 bytes available",
        );
    }
}

fn works_without_shared_memory(namespaces: &[&'static str], first: &str) {
    let job = Job::ranks(2).env("ARMCI_TEST_SHARING", "AB");
    let cases = ["domains_are_equal_runs_of_consecutive_ranks", "stress"];
    if let Some(outcome) = inside(namespaces, first, job, &cases) {
        let output = &outcome
            .assert_success()
            .assert_printed(&["ok stress"])
            .output;
        assert_eq!(output.matches("cannot share memory").count(), 1, "{output}");
    }
}

#[test]
fn ranks_in_separate_pid_namespaces() {
    works_without_shared_memory(&["--pid", "--fork", "--kill-child", "--mount-proc"], "true");
}

/// As `hidepid` does, this hides the entries of other processes. MPI needs the rest of `/proc`.
#[test]
fn ranks_that_cannot_see_each_other_in_proc() {
    let hide = "sleep 1 && for entry in $(pgrep -f armci-cases); do
        [ $entry = $$ ] || mount -t tmpfs hidden /proc/$entry 2>/dev/null; done; true";
    works_without_shared_memory(&["--mount"], hide);
}

#[test]
fn another_user_cannot_open_our_memory() {
    let outcome = Job::ranks(2).run(&*CASES, &["another_user_cannot_open_our_memory"]);
    if outcome.assert_success().output.contains("skipped") {
        return harness::skip("only root can become another user");
    }
    outcome.assert_printed(&["ok another_user"]);
}

#[test]
fn forked_children() {
    let case = "forked_children_keep_nothing_and_hold_nothing_up";
    pass(&CASES, &served("AABB"), &[case]);
}

#[test]
#[ignore = "long"]
fn soak_on_two_hosts() {
    let job = served("AAB").env("ARMCI_TEST_SOAK", 1200).time_limit(1500);
    println!("{}", pass(&CASES, &job, &["soak"]).output);
}
