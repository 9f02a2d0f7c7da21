//! Runs our ARMCI cases on Debian's ARMCI-MPI. Passing there shows that the cases test ARMCI, and
//! not the quirks of our library.

use crate::programs::{debian_archive, pass, sources, with_runner};
use harness::{Job, Mpi};

/// The cases that ARMCI-MPI 0.3.1 does not pass, grouped by the reason.
const LEFT_OUT: &[&str] = &[
    // ARMCI-MPI is wrong. Each remark says what ARMCI-MPI does in that case.
    "-allocation_that_is_empty_everywhere",   // crashes
    "-outsiders_get_an_empty_group",          // crashes
    "-zero_counts_move_nothing",              // fails an assertion
    "-last_finalize_frees_what_was_leaked",   // keeps its mutexes, and refuses new ones
    "-trylock_fails_while_the_mutex_is_held", // waits for the mutex
    "-mutex_sets_are_independent_and_name_world_ranks", // gets an MPI error
    "-negative_domain_is_the_callers_own",    // gives a rank of -1
    // ARMCI-MPI lacks the function, or has only a stub.
    "-disjoint_pairs_initialise_at_once",
    "-cluster_broadcasts_span_the_domain",
    "-cluster_reductions_span_the_domain",
    "-addresses_are_exchanged",
    "-reduce_is_an_all_reduce",
    "-four_threads_of_each_rank_call_at_once", // does not raise MPI's thread level
    // We promise more, or choose otherwise where ARMCI leaves it open.
    "-overlapping_contiguous_reads_its_source_first",
    "-overlapping_strided_reads_its_source_first",
    "-overlapping_vector_reads_its_source_first",
    "-owner_sees_every_accumulate_after_a_reduction_or_a_broadcast",
    "-collective_reads_a_buffer_in_global_memory_after_the_writes_to_it",
    "-holder_locks_a_mutex_again",
    "-one_vector_spans_allocations",
    "-allocation_outlives_its_group",
    "-freeing_through_a_twin_group_leaves_the_twins_own_allocation",
    "-outsiders_need_not_call_group_create",
    "-typed_reductions_and_selection_follow_the_default_group",
    "-binary_tree_of_each_scope",
    "-shared_memory_is_reported",
    "-many_live_arrays_need_no_descriptor_or_mapping_each",
    "-idle_syncs_cost_no_more_with_many_live_arrays",
];

/// More cases that ARMCI-MPI does not pass under MPICH. There an operation finishes only if its
/// target calls MPI. In `stress`, ARMCI-MPI reads a stale byte.
const WITH_MPICH: &[&str] = &[
    "-put_flag_lands_its_data_first",
    "-strided_put_flag_lands_its_data_first",
    "-nonblocking_puts_to_one_target_land_in_order",
    "-flag_arrives_while_its_sender_polls_before_the_wait",
    "-write_lands_with_no_further_call_from_its_sender",
    "-operations_finish_while_the_targets_compute",
    "-tickets_are_unique_and_gap_free_while_their_owner_computes",
    "-stress",
];

#[test]
fn the_cases_pass_on_debians_library() {
    let Some(library) = debian_archive("armci") else {
        return;
    };
    let gaps = "tests/armci/debian_gaps.c".into();
    let program = with_runner("debian-cases", sources("cases"), &[gaps, library]);
    let (job, more) = match Mpi::current() {
        Mpi::OpenMpi => (Job::ranks(2), &[][..]),
        // If ARMCI-MPI uses MPICH 4.0's allocated windows or subarray types, data land in the wrong
        // place. These two settings turn both off.
        Mpi::Mpich => {
            let job = Job::ranks(2).env("ARMCI_USE_WIN_ALLOCATE", 0);
            (job.env("ARMCI_STRIDED_METHOD", "IOV"), WITH_MPICH)
        }
    };
    pass(&program, &job, &[LEFT_OUT, more].concat());
}
