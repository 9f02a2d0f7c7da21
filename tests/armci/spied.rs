//! What the library asks of MPI, and how it copes with a network that pins pages or lacks windows.

use crate::programs::{full_size, ours, pass, served_with_windows, sources, with_runner};
use harness::Job;
use std::path::PathBuf;
use std::sync::LazyLock;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let wrappers = vec!["-Wl,--wrap=madvise,--wrap=munmap".into()];
    with_runner(
        "spied-cases",
        sources("spied"),
        &[ours(), wrappers].concat(),
    )
});

/// Runs `case` in the program that watches the library's calls to MPI. That program sees no traffic
/// that bypasses MPI.
#[track_caller]
fn spied(job: Job, case: &str) {
    pass(&PROGRAM, &job, &[case]);
}

fn messages(placement: &str) -> Job {
    Job::over_mpi(placement).env("GA_RS_BULK", "messages")
}

macro_rules! spied {
    ($($name:ident: $jobs:expr;)*) => {$(
        #[test]
        fn $name() {
            $jobs.into_iter().for_each(|job| spied(job, stringify!($name)));
        }
    )*};
}

spied! {
    get_from_reused_memory: [messages("ABB")];
    put_to_reused_memory: [messages("ABB")];
    get_from_reused_memory_of_a_group_without_the_leader: [messages("ABB")];
    local_buffer_in_a_peers_reused_memory: [messages("ABB"), Job::over_rma("ABB")];
    allocation_goes_on_with_messages_if_its_window_is_refused: served_with_windows("AB");
    default_uses_no_windows: served_with_windows("AB").map(|_| Job::over_mpi("AB"));
    flag_is_issued_only_after_earlier_puts_are_flushed: [Job::over_rma("AB")];
    burst_of_small_puts_shares_messages: [Job::over_mpi("AB")];
    gather_of_repeated_indices: [Job::over_mpi("AB"), Job::over_rma("AB")];
    scatter_of_repeated_indices: [Job::over_mpi("AB"), Job::over_rma("AB")];
    accumulate_of_repeated_indices: [Job::over_mpi("AB"), Job::over_rma("AB")];
    only_the_caller_enters_mpi_when_it_is_serialized: [Job::over_rma("AAB").env("GA_RS_CHECK", 1)];
}

#[test]
#[ignore = "long"]
fn two_hundred_thousand_repeated_indices() {
    for kind in ["gather", "scatter", "accumulate"] {
        for job in [Job::over_mpi("AB"), Job::over_rma("AB")] {
            spied(full_size(job), &format!("{kind}_of_repeated_indices"));
        }
    }
}
