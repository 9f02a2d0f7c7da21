/* Nonblocking handles, and the uses of them that must pass in silence. */
#include "check.h"

static long **numbered(long count) {
  long **bases = global_zeroed(count * sizeof(long));
  for (long i = 0; i < count; i++)
    bases[me][i] = i * nproc + me;
  ARMCI_Barrier();
  return bases;
}

CASE(idle_handles_and_repeated_waits) {
  long **bases = numbered(2), got[2] = {-1, -1};
  armci_hdl_t handle;
  ARMCI_INIT_HANDLE(&handle);
  OK(ARMCI_Test(&handle));
  OK(ARMCI_Wait(&handle));
  OK(ARMCI_NbGet(bases[next], got, sizeof(long), next, &handle));
  OK(ARMCI_Wait(&handle));
  CHECK_EQ(got[0], next);
  OK(ARMCI_Wait(&handle));
  OK(ARMCI_Test(&handle));
  OK(ARMCI_NbGet(bases[next] + 1, got + 1, sizeof(long), next, &handle));
  OK(ARMCI_WaitAll());
  CHECK_EQ(got[1], nproc + next);
  OK(ARMCI_Wait(&handle));
  OK(ARMCI_WaitAll());
  OK(ARMCI_WaitProc(next));
  global_free(bases);
}

CASE(null_handles_are_completed_by_wait_proc_and_wait_all) {
  long **bases = numbered(1), got[nproc];
  for (int all = 0; all <= 1; all++) {
    memset(got, -1, sizeof got);
    for (int rank = 0; rank < nproc; rank++)
      OK(ARMCI_NbGet(bases[rank], &got[rank], sizeof(long), rank, NULL));
    for (int rank = 0; rank < nproc; rank++) {
      OK(all ? ARMCI_WaitAll() : ARMCI_WaitProc(rank));
      CHECK_EQ(got[rank], rank);
    }
  }
  global_free(bases);
}

static void many_on_one_handle(bool aggregate) {
  enum { COUNT = 300 };
  long **bases = numbered(COUNT), got[COUNT];
  armci_hdl_t handle;
  ARMCI_INIT_HANDLE(&handle);
  if (aggregate)
    ARMCI_SET_AGGREGATE_HANDLE(&handle);
  for (int round = 0; round < 2; round++) {
    memset(got, -1, sizeof got);
    for (int i = 0; i < COUNT; i++)
      OK(ARMCI_NbGet(bases[i % nproc] + i, &got[i], sizeof(long), i % nproc, &handle));
    OK(ARMCI_Wait(&handle));
    for (int i = 0; i < COUNT; i++)
      CHECK_EQ(got[i], i * nproc + i % nproc);
  }
  if (aggregate)
    ARMCI_UNSET_AGGREGATE_HANDLE(&handle);
  global_free(bases);
}

CASE(many_operations_on_a_plain_handle) { many_on_one_handle(false); }
CASE(many_operations_on_an_aggregate_handle) { many_on_one_handle(true); }

CASE(test_alone_drives_a_large_get_to_its_end) {
  long count = MIB / 4, **bases = numbered(count), *got = local_zeroed(count * sizeof(long));
  armci_hdl_t handle;
  ARMCI_INIT_HANDLE(&handle);
  OK(ARMCI_NbGet(bases[next], got, count * sizeof(long), next, &handle));
  while (ARMCI_Test(&handle) != 0)
    continue;
  for (long i = count - 1; i >= 0; i--)
    CHECK_EQ(got[i], i * nproc + next);
  global_free(bases);
  free(got);
}

/* Global Arrays keeps a pointer right behind each handle. */
CASE(handle_is_eight_bytes_at_any_multiple_of_four) {
  long **bases = numbered(1), got = -1;
  _Alignas(8) struct {
    int before;
    armci_hdl_t handle;
    int after[4];
  } record = {.before = 1, .after = {2, 3, 4, 5}};
  ARMCI_INIT_HANDLE(&record.handle);
  ARMCI_SET_AGGREGATE_HANDLE(&record.handle);
  OK(ARMCI_NbGet(bases[next], &got, sizeof got, next, &record.handle));
  OK(ARMCI_Wait(&record.handle));
  ARMCI_UNSET_AGGREGATE_HANDLE(&record.handle);
  CHECK_EQ(got, next);
  CHECK_EQ(record.before, 1);
  CHECK_BYTES(record.after, ((int[]){2, 3, 4, 5}), sizeof record.after);
  global_free(bases);
}

CASE(very_many_live_handles_awaited_in_reverse) {
  long count = effort(10000, 100000), **bases = numbered(count);
  long *got = local_zeroed(count * sizeof *got);
  armci_hdl_t *handles = local_zeroed(count * sizeof *handles);
  for (long i = 0; i < count; i++) {
    ARMCI_INIT_HANDLE(&handles[i]);
    OK(ARMCI_NbGet(bases[next] + i, got + i, sizeof *got, next, &handles[i]));
  }
  for (long i = count - 1; i >= 0; i--) {
    OK(ARMCI_Wait(&handles[i]));
    CHECK_EQ(got[i], i * nproc + next);
  }
  global_free(bases);
  free(got), free(handles);
}

CASE(abandoned_handles_lose_nothing) {
  long count = effort(10000, 1000000), **bases = global_zeroed(sizeof(long)), one = 1;
  for (long i = 0; i < count; i++) {
    armci_hdl_t *handle = local_zeroed(sizeof *handle);
    ARMCI_INIT_HANDLE(handle);
    OK(ARMCI_NbAcc(ARMCI_ACC_LNG, &one, &one, bases[next], sizeof one, next, handle));
    free(handle);
  }
  ARMCI_Barrier();
  CHECK_EQ(*bases[me], count);
  global_free(bases);
}

/* If each fence looked at every open handle, this would take ten billion steps. */
CASE_ON_REQUEST(fences_pass_over_the_handles_of_other_targets) {
  enum { COUNT = 100000 };
  static armci_hdl_t handles[COUNT];
  static long got[COUNT];
  long **bases = global_zeroed(sizeof(long));
  *bases[me] = me + 1;
  ARMCI_Barrier();
  for (int i = 0; i < COUNT; i++) {
    ARMCI_INIT_HANDLE(handles + i);
    OK(ARMCI_NbGet(bases[next], got + i, sizeof(long), next, handles + i));
  }
  for (int i = 0; i < COUNT; i++)
    ARMCI_Fence(me);
  for (int i = 0; i < COUNT; i++) {
    OK(ARMCI_Wait(handles + i));
    CHECK_EQ(got[i], next + 1);
  }
  global_free(bases);
}
