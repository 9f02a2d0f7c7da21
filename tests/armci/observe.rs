//! Check mode, the watchdog and the profile, on the programs of `cases/planted.c`.

use crate::global_arrays;
use crate::programs::{CASES, pass, pass_but_skip};
use crate::suite::NEED_A_SERVER;
use harness::{Job, scratch};
use serde_json::{Value, json};
use std::fs;

fn checked(job: Job) -> Job {
    job.env("GA_RS_CHECK", 1)
}

/// Each case, with the text that the job prints when the case's bug makes it fail.
const BUGS: &[(&str, &str)] = &[
    (
        "fence_before_telling",
        "FAILED fence_before_telling on rank 1",
    ),
    ("wait_before_reading", "nan, not 0"),
    ("test_until_complete", "nan, not 0"),
    (
        "wait_before_reusing_the_source",
        "the source of an accumulate of 16 bytes",
    ),
    ("reduce_with_one_operator", "different operators"),
    ("put_to_live_memory", "has been freed"),
    ("store_to_live_memory", "byte 16 of this rank's 64 bytes"),
    ("broadcast_from_one_root", "mismatched collectives"),
];

#[test]
fn check_mode_catches_each_planted_bug() {
    for (case, phrase) in BUGS {
        let outcome = checked(Job::ranks(2))
            .env("PLANTED", 1)
            .run(&*CASES, &[case]);
        outcome.assert_failure(&[phrase]);
    }
    let leak = ["free_what_was_allocated"];
    let outcome = pass(&CASES, &checked(Job::ranks(2)).env("PLANTED", 1), &leak);
    outcome.assert_printed(&["rank 0: check: allocations never freed: 1, of 2222 bytes"]);
}

#[test]
fn check_mode_knows_a_freed_address_of_another_host() {
    let job = checked(Job::over_ucx("AB")).env("PLANTED", 1);
    let outcome = job.run(&*CASES, &["put_to_live_memory"]);
    outcome.assert_failure(&["has been freed"]);
}

#[test]
fn without_check_mode_shared_memory_hides_those_bugs() {
    let hidden: Vec<_> = BUGS[..BUGS.len() - 1]
        .iter()
        .map(|(case, _)| *case)
        .collect();
    pass(&CASES, &Job::ranks(2).env("PLANTED", 1), &hidden);
}

#[test]
fn corrected_twins_are_clean() {
    let mut cases: Vec<_> = BUGS.iter().map(|(case, _)| *case).collect();
    cases.extend(["free_what_was_allocated", "join_the_barrier_in_time"]);
    cases.extend(["unlock_in_time", "call_mpi_in_time"]);
    for job in [Job::ranks(2), Job::over_ucx("AB"), Job::over_rma("AB")] {
        let job = checked(job).env("GA_RS_WATCHDOG", 20).env("PLANTED", 0);
        let output = pass(&CASES, &job, &cases).output;
        assert!(!output.contains("ga-rs:"), "{output}");
    }
}

#[test]
fn global_arrays_is_right_in_check_mode() {
    if let Some(program) = global_arrays::cases() {
        pass(program, &checked(Job::ranks(3)), &[]);
        pass(program, &checked(Job::over_ucx("AAB")), &[]);
    }
}

#[test]
#[ignore = "long"]
fn the_whole_suite_is_right_in_check_mode() {
    // These cases measure the use of memory, and check mode needs extra memory.
    let left_out = [
        "-endless_allocate_and_free_pairs_keep_memory_flat",
        "-flood_of_small_accumulates_sums_exactly_in_bounded_memory",
        "-freed_memory_serves_larger_arrays_beside_a_live_one",
    ];
    for (job, skips) in [
        (Job::ranks(3), &[][..]),
        (Job::over_ucx("AAB"), &[]),
        (Job::over_rma("AAB"), NEED_A_SERVER),
    ] {
        pass_but_skip(&CASES, &checked(job).time_limit(600), &left_out, skips);
    }
}

#[test]
fn check_mode_keeps_64_mib_of_open_writes() {
    let case = "check_mode_keeps_64_mib_of_open_writes";
    pass(&CASES, &checked(Job::ranks(2)), &[case]);
}

#[test]
fn check_mode_fences_pass_over_the_handles_of_other_targets() {
    let job = checked(Job::ranks(2)).time_limit(30);
    pass(
        &CASES,
        &job,
        &["fences_pass_over_the_handles_of_other_targets"],
    );
}

#[test]
fn watchdog_says_who_is_awaited_and_the_job_goes_on() {
    let waits = [
        (
            Job::ranks(2),
            "join_the_barrier_in_time",
            "in ARMCI_Barrier for rank 1",
        ),
        (
            Job::over_ucx("AB"),
            "unlock_in_time",
            "for the holder of a mutex of rank 1",
        ),
        (
            Job::ranks(2),
            "start_in_time",
            "in ARMCI_Init for every rank",
        ),
        (
            Job::ranks(2),
            "send_in_time",
            "in armci_msg_rcv for the other end",
        ),
        (
            Job::over_rma("AB"),
            "call_mpi_in_time",
            "for rank 1 to answer",
        ),
    ];
    std::thread::scope(|scope| {
        for (job, case, phrase) in waits {
            let job = job.env("GA_RS_WATCHDOG", "0.5").env("PLANTED", 1);
            scope.spawn(move || {
                pass(&CASES, &job, &[case])
                    .assert_printed(&["rank 0: watchdog: has waited", phrase]);
            });
        }
    });
}

#[test]
#[ignore = "long"]
fn a_very_long_wait_is_reported_once_by_default() {
    let job = Job::over_rma("AB").env("PLANTED", 50).time_limit(300);
    let output = pass(&CASES, &job, &["call_mpi_in_time"]).output;
    assert_eq!(
        output.matches("for rank 1 to answer").count(),
        1,
        "{output}"
    );
}

#[test]
fn profile_holds_exact_counts() {
    let path = scratch().join("a \"profile\".json");
    for (job, route) in [(Job::ranks(2), "shared"), (Job::over_ucx("AB"), "served")] {
        fs::write(&path, "older and longer ".repeat(1000)).unwrap();
        pass(
            &CASES,
            &job.env("GA_RS_PROFILE", path.display()),
            &["known_traffic"],
        );
        let profile: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let head = ["format", "version", "program", "route"].map(|key| &profile[key]);
        assert_eq!(
            json!(head),
            json!(["ga-rs-profile", 1, "armci-cases", route])
        );
        let ranks = profile["ranks"].as_array().unwrap();
        assert_eq!(ranks[0]["host"] == ranks[1]["host"], route == "shared");
        assert!(
            ranks[0]["waiting_seconds"].as_f64().unwrap() > 0.1,
            "{profile}"
        );
        for (me, rank) in ranks.iter().enumerate() {
            let traffic = rank["traffic"].as_array().unwrap();
            let expected = [
                ("put", 1 - me, 100 + me, 3000),
                ("get", 0, 1, 640),
                ("accumulate", 0, 1, 1 << 20),
                ("rmw", 1, 1, 8),
            ];
            assert_eq!(traffic.len(), expected.len(), "{profile}");
            for (operation, target, calls, each) in expected {
                let bytes = calls * each;
                let entry = json!({"operation": operation, "target": target, "calls": calls, "bytes": bytes});
                assert!(traffic.contains(&entry), "{entry} is not in {rank}");
                let mut operations = rank["operations"].as_array().unwrap().iter();
                let sized = operations
                    .find(|one| one["operation"] == operation)
                    .unwrap();
                let figures = ["size_up_to", "calls", "bytes"].map(|key| &sized[key]);
                assert_eq!(
                    json!(figures),
                    json!([each.next_power_of_two(), calls, bytes])
                );
            }
            assert!((1 << 20..2 << 20).contains(&rank["peak_global_bytes"].as_u64().unwrap()));
            assert!(rank["peak_resident_bytes"].as_u64().unwrap() > 2 << 20);
        }
    }
}

#[test]
fn unwritable_profile_is_reported_at_the_start() {
    let job = Job::over_ucx("AB").env("GA_RS_PROFILE", "/no/such/folder/run.json");
    let outcome = job.run(&*CASES, &["single_values"]);
    outcome.assert_failure(&[
        "ARMCI_Init",
        "cannot write /no/such/folder/run.json: No such file",
    ]);
}
