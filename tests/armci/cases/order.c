/* The order of one rank's operations, and what fences and barriers complete. */
#include "model.h"

static long *longs(long count, long value) {
  long *cells = local_zeroed(count * sizeof *cells);
  for (long i = 0; i < count; i++)
    cells[i] = value;
  return cells;
}

static void check_longs(const long *cells, long count, long value) {
  for (long i = 0; i < count; i++)
    if (cells[i] != value)
      FAIL("cell %ld of %ld is %ld, not %ld", i, count, cells[i], value);
}

/* What Global Arrays makes of its blocking put, accumulate and get. */
CASE(waited_get_sees_earlier_waited_writes) {
  long **bases = global_zeroed(64 * KIB), sent[32], got[32];
  Shape shape = {1, {32, 8}, {32}, {8000}};
  for (long round = 0; round < effort(500, 50000); round++) {
    for (int i = 0; i < 32; i++)
      sent[i] = round;
    issue_strided((Operation){PUT, .completion = WAITED}, sent, bases[next], &shape, next);
    issue_strided((Operation){ACC, ARMCI_ACC_LNG, {2}, WAITED}, sent, bases[next], &shape, next);
    issue_strided((Operation){GET, .completion = WAITED}, got, bases[next], &shape, next);
    check_longs(got, 32, 3 * round);
  }
  global_free(bases);
}

/* Large and small transfers may take different paths. */
CASE(small_and_large_operations_keep_their_order) {
  long count = 2 * MIB / sizeof(long), **bases = global_zeroed(2 * MIB), one = 1, old;
  long *large = longs(count, 7), *got = longs(count, 0), *last = bases[next] + count - 1;
  for (int round = 0; round < 3; round++) {
    OK(ARMCI_PutValueLong(-1, last, next));
    OK(ARMCI_Put(large, bases[next], 2 * MIB, next));
    OK(ARMCI_Acc(ARMCI_ACC_LNG, &one, &one, last, sizeof one, next));
    OK(ARMCI_Acc(ARMCI_ACC_LNG, &one, large, bases[next], 2 * MIB, next));
    OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, last, 1, next));
    CHECK_EQ(old, 15);
    OK(ARMCI_Put(large, bases[next], 2 * MIB, next));
    OK(ARMCI_PutValueLong(round, last, next));
    OK(ARMCI_Get(bases[next], got, 2 * MIB, next));
    check_longs(got, count - 1, 7);
    CHECK_EQ(got[count - 1], round);
  }
  global_free(bases);
  free(large), free(got);
}

/* Writes to the next rank, completes that with `complete`, and reads its own memory directly. */
static void write_then_read_directly(Completion completion, void (*complete)(void)) {
  for (long count = 1; count <= 1 << 16; count *= 256) {
    long **bases = global_zeroed(2 * count * sizeof(long)), *sent = longs(count, me + 1), one = 1;
    int bytes = count * sizeof(long);
    OK(ARMCI_NbPut(sent, bases[next], bytes, next, NULL));
    OK(ARMCI_NbAcc(ARMCI_ACC_LNG, &one, sent, bases[next] + count, bytes, next, NULL));
    if (completion == WAIT_ALL)
      OK(ARMCI_WaitAll());
    complete();
    check_longs(bases[me], 2 * count, previous + 1);
    global_free(bases);
    free(sent);
  }
}

static void fence_one(void) { ARMCI_Fence(next), MPI_Barrier(MPI_COMM_WORLD); }
static void fence_all(void) { ARMCI_AllFence(), MPI_Barrier(MPI_COMM_WORLD); }

static void group_barrier(void) {
  ARMCI_Group world;
  ARMCI_Group_get_world(&world);
  armci_msg_group_barrier(&world);
}

CASE(fence_completes_nonblocking_writes) { write_then_read_directly(BLOCKING, fence_one); }
CASE(all_fence_completes_nonblocking_writes) { write_then_read_directly(BLOCKING, fence_all); }
CASE(barrier_fences_every_target) { write_then_read_directly(BLOCKING, ARMCI_Barrier); }

CASE(message_barriers_complete_writes) {
  write_then_read_directly(WAIT_ALL, armci_msg_barrier);
  write_then_read_directly(WAIT_ALL, group_barrier);
}

CASE(barriers_publish_direct_stores) {
  void (*barriers[])(void) = {ARMCI_Barrier, armci_msg_barrier, group_barrier};
  long **bases = global_zeroed(sizeof(long));
  for (int round = 0; round < 3 * effort(100, 10000); round++) {
    *bases[me] = round * nproc + me;
    barriers[round % 3]();
    CHECK_EQ(ARMCI_GetValueLong(bases[next], next), round * nproc + next);
    barriers[round % 3]();
  }
  global_free(bases);
}

CASE(access_nests_and_stays_open_across_transfers) {
  long **bases = global_zeroed(2 * sizeof(long));
  ARMCI_Access_begin(bases[me]);
  ARMCI_Access_begin(bases[me]);
  bases[me][0] = me + 10;
  ARMCI_Access_end(bases[me]);
  OK(ARMCI_PutValueLong(me + 20, bases[next] + 1, next));
  ARMCI_Barrier();
  CHECK_EQ(bases[me][1], previous + 20);
  CHECK_EQ(ARMCI_GetValueLong(bases[next], next), next + 10);
  ARMCI_Access_end(bases[me]);
  global_free(bases);
}

CASE(task_counter_is_reset_by_a_plain_store) {
  long **bases = global_zeroed(me == 0 ? sizeof(long) : 0), ticket, sum;
  for (long start = 100; start <= 500; start += 100) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 0)
      *bases[0] = start;
    MPI_Barrier(MPI_COMM_WORLD);
    OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &ticket, bases[0], 1, 0));
    MPI_Allreduce(&ticket, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, nproc * start + nproc * (nproc - 1) / 2);
  }
  global_free(bases);
}

/* A writes to B and fences, then tells C, which reads B. */
CASE(third_rank_never_reads_stale_data_after_a_fence) {
  int writer = 0, owner = nproc / 2, reader = nproc - 1;
  NEEDS(nproc >= 2);
  long **bases = global_zeroed(256 * KIB);
  for (long round = 1; round <= effort(200, 20000); round++) {
    long count = 1L << round % 16, *cells = longs(count, round);
    if (me == writer) {
      OK(ARMCI_Put(cells, bases[owner], count * sizeof(long), owner));
      ARMCI_Fence(owner);
      MPI_Send(NULL, 0, MPI_BYTE, reader, 0, MPI_COMM_WORLD);
      MPI_Recv(NULL, 0, MPI_BYTE, reader, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (me == reader) {
      MPI_Recv(NULL, 0, MPI_BYTE, writer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      CHECK_EQ(ARMCI_GetValueLong(bases[owner] + count - 1, owner), round);
      OK(ARMCI_Get(bases[owner], cells, count * sizeof(long), owner));
      check_longs(cells, count, round);
      MPI_Send(NULL, 0, MPI_BYTE, writer, 0, MPI_COMM_WORLD);
    }
    free(cells);
  }
  global_free(bases);
}

/* ComEx completes writes in these calls, and programs rely on it. */
CASE(owner_sees_every_accumulate_after_a_reduction_or_a_broadcast) {
  enum { CELLS = 3000 };
  long **bases = global_zeroed(CELLS * sizeof(long)), *ones = local_zeroed(CELLS * sizeof(long)), one = 1;
  ones[CELLS - 1] = 1;
  for (long round = 1; round <= effort(200, 2000); round++) {
    double value = 0;
    for (int i = 0; i < 10; i++)
      OK(ARMCI_Acc(ARMCI_ACC_LNG, &one, ones, bases[0], CELLS * sizeof(long), 0));
    round % 2 ? armci_msg_dgop(&value, 1, "+") : armci_msg_bcast(&value, sizeof value, 0);
    if (me == 0)
      CHECK_EQ(bases[0][CELLS - 1], round * 10 * nproc);
    ARMCI_Barrier();
  }
  global_free(bases);
  free(ones);
}

CASE(collective_reads_a_buffer_in_global_memory_after_the_writes_to_it) {
  long **bases = global_zeroed(sizeof(long)), one = 1;
  for (long round = 1; round <= effort(200, 2000); round++) {
    long other = 0, *buffer = me == 0 ? bases[0] : &other;
    OK(ARMCI_Acc(ARMCI_ACC_LNG, &one, &one, bases[0], sizeof one, 0));
    round % 2 ? armci_msg_lgop(buffer, 1, "+") : armci_msg_bcast(buffer, sizeof one, 0);
    CHECK_EQ(*buffer, round * nproc);
    ARMCI_Barrier();
  }
  global_free(bases);
}

CASE(broadcast_only_reads_the_roots_buffer) {
  static const char constant[] = "read-only";
  char copy[sizeof constant];
  armci_msg_bcast(me == 0 ? (char *)constant : copy, sizeof constant, 0);
  CHECK(me == 0 || strcmp(copy, constant) == 0);
}
