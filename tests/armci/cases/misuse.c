/* Calls that must end the job. The last rank makes each one, aimed at rank 0. */
#include "check.h"
#include <unistd.h>

enum { SLICE = 4000 };

static char **bases, buffer[2 * SLICE];
static long one = 1;

/* The library ends the job through here, which is the last chance to look at the memory. */
int MPI_Abort(MPI_Comm comm, int code) {
  bool untouched = true;
  for (int i = 0; bases && i < SLICE; i++)
    untouched &= buffer[i] == 1 && (!same_host(me, 0) || bases[0][i] == 0);
  fprintf(stderr, untouched ? "no byte moved\n" : "bytes moved\n");
  usleep(100000); /* for the launcher to pass that on */
  return PMPI_Abort(comm, code);
}

static void misuse(void (*call)(char *remote)) {
  memset(buffer, 1, sizeof buffer);
  bases = global_zeroed(SLICE);
  if (me == nproc - 1) {
    call(bases[0]);
    FAIL("the call returned");
  }
  ARMCI_Barrier();
}

#define MISUSE(name)                                                                               \
  static void name(char *remote);                                                                  \
  CASE_ON_REQUEST(name) { misuse(name); }                                                          \
  static void name(char *remote __attribute__((unused)))

MISUSE(put_to_a_rank_too_high) { ARMCI_Put(buffer, remote, 8, 4242); }
MISUSE(fence_of_a_negative_rank) { ARMCI_Fence(-77); }
MISUSE(get_from_an_unknown_address) { ARMCI_Get((void *)0x1234560, buffer, 8, 0); }
MISUSE(put_past_the_end) { ARMCI_Put(buffer, remote, SLICE + 1, 0); }
MISUSE(put_of_a_negative_size) { ARMCI_Put(buffer, remote, -123, 0); }
MISUSE(accumulate_of_an_unknown_type) { ARMCI_Acc(61, &one, buffer, remote, 8, 0); }
MISUSE(accumulate_of_part_of_an_element) { ARMCI_Acc(ARMCI_ACC_LNG, &one, buffer, remote, 93, 0); }
MISUSE(rmw_of_an_unknown_kind) { ARMCI_Rmw(59, buffer, remote, 1, 0); }
MISUSE(reduction_with_an_unknown_operator) { armci_msg_lgop(&one, 1, "median"); }
MISUSE(error_with_code_zero) { ARMCI_Error("the caller's own words", 0); }
MISUSE(message_abort) { armci_msg_abort(3); }

MISUSE(strided_put_whose_last_row_overruns) {
  ARMCI_PutS(buffer, (int[]){100}, remote, (int[]){1000}, (int[]){100, 5}, 1, 0);
}

/* In 32 bits this extent wraps round to 8 bytes. */
MISUSE(strided_get_whose_extent_passes_32_bits) {
  ARMCI_GetS(remote, (int[]){1 << 30}, buffer, (int[]){8}, (int[]){8, 5}, 1, 0);
}

MISUSE(strided_accumulate_of_a_negative_count) {
  ARMCI_NbAccS(ARMCI_ACC_LNG, &one, buffer, (int[]){8}, remote, (int[]){8}, (int[]){8, -31}, 1, 0,
               NULL);
}

MISUSE(vector_put_whose_last_segment_is_unknown) {
  void *from[] = {buffer, buffer}, *to[] = {remote, (void *)0x1234560};
  armci_giov_t vectors[] = {{from, to, 8, 1}, {from, to, 8, 2}};
  ARMCI_PutV(vectors, 2, 0);
}

MISUSE(flagged_put_whose_flag_is_unknown) {
  ARMCI_Put_flag(buffer, remote, 8, (int *)0x1234560, 1, 0);
}

CASE_ON_REQUEST(get_from_a_freed_array) {
  char **gone = global_zeroed(SLICE), *stale = gone[0];
  global_free(gone);
  ARMCI_Barrier();
  if (me == nproc - 1)
    ARMCI_Get(stale, buffer, 8, 0);
  ARMCI_Barrier();
}

CASE_ON_REQUEST(lock_of_a_mutex_too_high) {
  OK(ARMCI_Create_mutexes(2));
  if (me == nproc - 1)
    ARMCI_Lock(37, 0);
  ARMCI_Barrier();
}

REGISTER(put_before_init, WITH_MPI, false) {
  if (me == nproc - 1)
    ARMCI_Put(buffer, buffer + 8, 8, 0);
}

CASE_BEFORE_MPI(error_before_mpi) { ARMCI_Error("too early", 0); }

/* On two hosts, `remote` is no pointer here. Each of these passes it as the local buffer. */
static int rows[] = {8, 2}, stride[] = {16};

MISUSE(put_from_another_hosts_address) { ARMCI_Put(remote + 64, remote, 8, 0); }
MISUSE(get_into_another_hosts_address) { ARMCI_Get(bases[me], remote, 8, me); }
MISUSE(rmw_into_another_hosts_address) { ARMCI_Rmw(ARMCI_FETCH_AND_ADD, remote + 64, remote, 1, 0); }

MISUSE(strided_get_into_another_hosts_address) {
  ARMCI_GetS(remote, stride, remote + 64, stride, rows, 1, 0);
}

MISUSE(strided_accumulate_from_another_hosts_address) {
  ARMCI_NbAccS(ARMCI_ACC_LNG, &one, remote + 64, stride, remote, stride, rows, 1, 0, NULL);
}

MISUSE(vector_get_into_another_hosts_address) {
  void *from[] = {remote, remote + 8}, *to[] = {buffer, remote + 64};
  ARMCI_GetV(&(armci_giov_t){from, to, 8, 2}, 1, 0);
}

CASE_ON_REQUEST(barrier_meets_a_reduction) {
  if (me == 0)
    ARMCI_Barrier();
  else
    armci_msg_lgop(&one, 1, "+");
}

CASE_ON_REQUEST(allocation_meets_a_message_barrier) {
  void *slices[nproc];
  if (me == 0)
    ARMCI_Malloc(slices, 8);
  else
    armci_msg_barrier();
}
