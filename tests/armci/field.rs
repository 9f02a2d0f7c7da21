//! Faults that users of other ARMCI runtimes have met, where the scenario needs a special job. The
//! faults that need no special job are among the default cases, which the suite's long runs repeat
//! at full size.

use crate::global_arrays;
use crate::programs::{CASES, full_size, pass, unshare};
use harness::{Job, Mpi, run_tool};
use std::process::Command;

#[test]
fn large_array_in_a_container_with_a_small_dev_shm() {
    let Some(program) = global_arrays::cases() else {
        return;
    };
    let Some(options) = unshare(&["--mount"]) else {
        return;
    };
    // The whole job shares one private /dev/shm, which disappears when the job ends.
    let script = r#"mount -t tmpfs -o size=64m tmpfs /dev/shm && exec timeout 120 "$@""#;
    let mut job = Command::new("unshare");
    job.args(options).args(["sh", "-c", script, "sh"]);
    job.arg(harness::root().join("tools/mpi-run")).arg("2");
    let case = "half_gibibyte_array_is_filled_and_summed";
    job.arg(program).arg(case).env("MPI_RUN_YIELD", "1");
    assert!(run_tool(&mut job).contains(&format!("ok {case}")));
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
    let case = "disjoint_pairs_initialise_at_once";
    pass(&CASES, &Job::ranks(5), &[case]);
    pass(&CASES, &Job::over_ucx("ABABA"), &[case]);
}

#[test]
fn eight_ranks_share_a_fixed_total_of_work() {
    let case = "counter_accumulate_and_sync_work_is_shared_out";
    pass(&CASES, &Job::ranks(8), &[case]);
}

/// Open MPI 4 as installed has no windows over TCP, so the job cannot take the `rma` route. With no
/// helper thread, a rank can then serve requests only while it waits inside the library.
#[test]
fn funneled_job_is_served_from_inside_the_librarys_waits() {
    let job = Job::over_mpi("AAB");
    let output = pass(&CASES, &job, &["funneled_job_works"]).output;
    if Mpi::is_open_mpi_4() {
        let warnings = output.matches("progress is not guaranteed").count();
        assert_eq!(warnings, 1, "{output}");
    }
}

#[test]
fn funneled_job_works_with_stock_settings() {
    pass(&CASES, &Job::over_ucx("AB"), &["funneled_job_works"]);
}

#[test]
#[ignore = "long"]
fn five_gibibytes_on_one_rank() {
    for job in [Job::ranks(2), Job::over_ucx("AB")] {
        pass(&CASES, &full_size(job), &["sizes_beyond_int"]);
    }
}
