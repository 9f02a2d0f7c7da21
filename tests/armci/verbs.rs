//! `libarmci` on a real verbs device, with default settings. `make test-rdma` runs these.

use crate::programs::{CASES, pass};
use crate::suite::whole_suite;
use crate::{global_arrays, guest};
use harness::Job;

#[test]
#[ignore = "needs QEMU"]
fn the_whole_suite_passes() {
    // Where Open MPI may use its UCX layer, the library does not raise the thread level of
    // `MPI_Init`. So the case that needs threads skips itself.
    let needs_threads = "four_threads_of_each_rank_call_at_once";
    whole_suite(Job::over_verbs("AAB"), &[needs_threads]);
}

#[test]
#[ignore = "needs QEMU"]
fn global_arrays_takes_rdma() {
    if let Some(program) = global_arrays::cases() {
        let job = Job::over_verbs("AB").env("GA_RS_VERBOSE", 1);
        pass(program, &job, &[]).assert_printed(&["over UCX, with RDMA"]);
    }
}

#[test]
#[ignore = "needs QEMU"]
fn an_error_from_the_card_ends_the_job_with_our_message() {
    let job = Job::over_verbs("AB").env("OMPI_MCA_pml", "ob1");
    let job = job.env("GA_RS_CHANNEL", "ucx");
    let outcome = job.run(&*guest::PROGRAM, &["card_loses_its_link"]);
    outcome.assert_failure(&["ga-rs: rank 0: UCX: "]);
}

#[test]
#[ignore = "needs QEMU"]
fn a_funneled_job_passes() {
    pass(&CASES, &Job::over_verbs("AB"), &["funneled_job_works"]);
}
