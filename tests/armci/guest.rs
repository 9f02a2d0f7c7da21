//! The library is a guest in the application's process, and must leave MPI as it found it. The
//! library must also start and end on a machine that is late, short of descriptors, or behind a
//! firewall.

use crate::programs::{ours, pass, sources, with_runner};
use harness::{Job, Mpi, compile, root, run_tool, scratch};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

pub static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let mock = "-Wl,--export-dynamic-symbol=uct_iface_query".into();
    with_runner(
        "guest-cases",
        sources("guest"),
        &[ours(), vec![mock]].concat(),
    )
});

/// A job that takes the default plan, and prints which plan that is.
fn by_default(placement: &str) -> Job {
    Job::hosts(placement).env("GA_RS_VERBOSE", 1)
}

#[test]
fn loading_ucx_keeps_the_memory_hooks_and_the_signal_handlers() {
    let job = Job::over_ucx("AB").env("OMPI_MCA_osc", "^ucx");
    pass(
        &PROGRAM,
        &job,
        &["signal_handlers_and_environment_are_kept"],
    );
    match Mpi::current() {
        Mpi::OpenMpi => drop(pass(&PROGRAM, &job, &["memory_hooks_are_kept"])),
        Mpi::Mpich => harness::skip("only Open MPI's memory hooks can be watched"),
    }
}

#[test]
fn every_thread_level_starts_as_it_was_asked_for() {
    for level in 0..4 {
        let job = Job::over_ucx("AB").env("LEVEL", level);
        pass(&PROGRAM, &job, &["thread_level_is_granted"]);
    }
}

#[test]
fn plain_init_gives_threads_unless_the_user_has_set_a_level() {
    let case = ["plain_init_gives_the_level"];
    pass(&PROGRAM, &Job::ranks(1).env("LEVEL", 3), &case);
    let job = Job::ranks(1).env("OMPI_MPI_THREAD_LEVEL", "funneled");
    let job = job.env("MPIR_CVAR_DEFAULT_THREAD_LEVEL", "MPI_THREAD_FUNNELED");
    pass(&PROGRAM, &job.env("LEVEL", 1), &case);
}

/// Fortran needs its own test, because MPI's Fortran bindings do not call `MPI_Init` by that name.
#[test]
fn plain_init_gives_threads_in_fortran() {
    if !Mpi::is_debians() {
        return harness::skip("only Debian's MPIs come with a Fortran compiler here");
    }
    let object = scratch().join("threads.o");
    let mut fortran = Command::new(format!("mpifort.{}", Mpi::current().debian_suffix()));
    run_tool(
        fortran
            .arg("-c")
            .arg(root().join("tests/armci/threads.f90"))
            .arg("-o")
            .arg(&object),
    );
    let bindings = match Mpi::current() {
        Mpi::OpenMpi => "-lmpi_mpifh",
        Mpi::Mpich => "-lmpichfort",
    };
    let libraries = [bindings, "-lgfortran"].map(String::from).into();
    let program = compile(
        "threads",
        [vec![object.display().to_string()], ours(), libraries].concat(),
    );
    Job::ranks(1)
        .run(program, &[])
        .assert_success()
        .assert_printed(&["has threads"]);
}

#[test]
fn a_rank_that_pauses_during_the_start_changes_nothing() {
    for call in [1, 2] {
        let job = by_default("AB").env("PAUSE_AT", call);
        pass(&PROGRAM, &job, &["rank_pauses_during_the_start"]);
    }
}

#[test]
fn a_firewall_that_drops_ucxs_connections_makes_the_job_fall_back() {
    let outcome = pass(
        &PROGRAM,
        &by_default("AB").time_limit(60),
        &["connections_are_dropped"],
    );
    outcome.assert_printed(&["served (over MPI", "does not answer"]);
}

#[test]
fn a_transport_that_cannot_wake_a_thread_is_passed_over() {
    let case = ["transport_has_no_events"];
    pass(&PROGRAM, &by_default("AB"), &case).assert_printed(&["served (over MPI"]);
    let forced = Job::over_ucx("AB").run(&*PROGRAM, &case);
    forced.assert_failure(&["GA_RS_CHANNEL=ucx"]);
}

#[test]
fn a_connection_that_breaks_ends_the_job_with_our_message() {
    let outcome = Job::over_ucx("AB")
        .time_limit(60)
        .run(&*PROGRAM, &["connection_breaks"]);
    outcome.assert_failure(&["ga-rs: rank 0: UCX: "]);
}

#[test]
fn a_job_that_is_short_of_descriptors_falls_back_or_raises_its_limit() {
    let case = ["descriptors_are_short"];
    let outcome = pass(&PROGRAM, &by_default("ABCD").env("HARD_LIMIT", 1), &case);
    outcome.assert_printed(&["served (over MPI", "ulimit -n"]);
    pass(&PROGRAM, &Job::over_ucx("ABCD"), &case);
}

#[test]
fn mpi_ends_although_one_rank_polls_longer_than_the_others() {
    for job in [
        Job::over_ucx("AB"),
        Job::over_mpi("AAB"),
        Job::over_rma("AB"),
    ] {
        pass(
            &PROGRAM,
            &job.time_limit(30),
            &["one_rank_polls_before_it_ends"],
        );
    }
}

#[test]
fn mpi_ends_although_two_ranks_have_talked_in_one_direction_only() {
    for job in [Job::over_ucx("AABB"), Job::over_rma("AABB")] {
        let case = "a_one_way_sender_is_the_last_to_end";
        pass(&PROGRAM, &job.time_limit(30), &[case]);
    }
}

#[test]
fn mpi_ends_although_no_runtime_has_spanned_the_job() {
    let case = "a_one_way_sender_is_the_last_to_end_and_no_runtime_spans_the_job";
    pass(&PROGRAM, &Job::over_ucx("AABB").time_limit(30), &[case]);
}

#[test]
fn messages_arrive_although_their_sender_is_ending() {
    if harness::Mpi::current() != harness::Mpi::Mpich {
        return harness::skip("the library changes how connections close only under MPICH");
    }
    let case = "a_sender_ends_before_its_messages_are_received";
    pass(&PROGRAM, &Job::over_ucx("AB").time_limit(30), &[case]);
}

#[test]
fn mpi_ends_while_the_helper_is_inside_it() {
    let job = Job::over_mpi("AB").time_limit(30);
    pass(&PROGRAM, &job, &["helper_is_inside_mpi_at_the_end"]);
}
