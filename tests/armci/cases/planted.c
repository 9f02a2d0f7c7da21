/* Small programs with a bug that shared memory hides, for check mode and the watchdog to find. Each
 * is right if $PLANTED is 0. They run on two ranks. */
#include "check.h"
#include <unistd.h>

static int planted(void) { return atoi(getenv("PLANTED")); }

/* Rank 1 learns by a message that the put has been made. A slow round may let it land unaided. */
CASE_ON_REQUEST(fence_before_telling) {
  long **cells = global_zeroed(sizeof(long));
  for (long round = 1; round <= 20; round++) {
    if (me == 0)
      OK(ARMCI_PutValueLong(round, cells[1], 1));
    if (!planted())
      ARMCI_Fence(1);
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 1)
      CHECK_EQ(*cells[1], round);
    MPI_Barrier(MPI_COMM_WORLD);
    ARMCI_Barrier();
  }
  global_free(cells);
}

static void get_then(void (*complete)(armci_hdl_t *)) {
  double **cells = global_zeroed(sizeof(double)), got = 0;
  armci_hdl_t handle;
  ARMCI_INIT_HANDLE(&handle);
  OK(ARMCI_NbGet(cells[next], &got, sizeof got, next, &handle));
  complete(&handle);
  CHECK_EQ(got, 0);
  global_free(cells);
}

static void wait_for(armci_hdl_t *handle) {
  if (!planted())
    OK(ARMCI_Wait(handle));
}

static void test(armci_hdl_t *handle) {
  while (ARMCI_Test(handle) != 0 && !planted())
    continue;
}

CASE_ON_REQUEST(wait_before_reading) { get_then(wait_for); }
CASE_ON_REQUEST(test_until_complete) { get_then(test); }

CASE_ON_REQUEST(wait_before_reusing_the_source) {
  long **cells = global_zeroed(4 * sizeof(long)), source[] = {1, 2}, one = 1;
  armci_hdl_t handle;
  ARMCI_INIT_HANDLE(&handle);
  OK(ARMCI_NbAccS(ARMCI_ACC_LNG, &one, source, (int[]){8}, cells[next], (int[]){16}, (int[]){8, 2},
                  1, next, &handle));
  wait_for(&handle);
  *(volatile long *)&source[1] = 3;
  OK(ARMCI_Wait(&handle));
  ARMCI_Barrier();
  CHECK_EQ(cells[me][2], 2);
  global_free(cells);
}

CASE_ON_REQUEST(reduce_with_one_operator) {
  int value = 0;
  armci_msg_igop(&value, 1, me == 1 && planted() ? "max" : "+");
  CHECK_EQ(value, 0);
}

CASE_ON_REQUEST(broadcast_from_one_root) {
  int value = me + 7;
  armci_msg_bcast(&value, sizeof value, planted() ? next : 0);
  CHECK_EQ(value, 7);
}

/* The second array would take the place of the first. */
static void after_free(void (*use)(long *mine, long *theirs)) {
  long **first = global_zeroed(64), *mine = first[me], *theirs = first[next];
  global_free(first);
  long **second = global_zeroed(64);
  planted() ? use(mine, theirs) : use(second[me], second[next]);
  global_free(second);
}

static void put(long *mine, long *theirs) { (void)mine, OK(ARMCI_PutValueLong(1, theirs, next)); }
static void store(long *mine, long *theirs) { (void)theirs, mine[2] = 1; }

CASE_ON_REQUEST(put_to_live_memory) { after_free(put); }
CASE_ON_REQUEST(store_to_live_memory) { after_free(store); }

CASE_ON_REQUEST(free_what_was_allocated) {
  void *bases = global_zeroed(1111);
  if (!planted())
    global_free(bases);
}

static void dawdle(void) {
  if (me == 1)
    sleep(3 * planted());
}

CASE_ON_REQUEST(join_the_barrier_in_time) {
  dawdle();
  ARMCI_Barrier();
}

REGISTER(start_in_time, WITH_MPI, false) {
  dawdle();
  start_library();
  stop_library();
}

CASE_ON_REQUEST(send_in_time) {
  int value = me;
  dawdle();
  me == 1 ? armci_msg_snd(1, &value, sizeof value, 0) : armci_msg_rcv(1, &value, sizeof value, NULL, 1);
  CHECK_EQ(value, 1);
}

CASE_ON_REQUEST(unlock_in_time) {
  OK(ARMCI_Create_mutexes(1));
  if (me == 1)
    ARMCI_Lock(0, 1);
  ARMCI_Barrier();
  dawdle();
  if (me == 0)
    ARMCI_Lock(0, 1);
  ARMCI_Unlock(0, 1);
  OK(ARMCI_Destroy_mutexes());
}

/* On the rma route over TCP, the get waits until its target calls MPI. */
CASE_ON_REQUEST(call_mpi_in_time) {
  long **cells = global_zeroed(sizeof(long));
  dawdle();
  usleep(me == 0 ? 100000 : 0);
  CHECK_EQ(ARMCI_GetValueLong(cells[1], 1), 0);
  global_free(cells);
}

/* What tests/armci/observe.rs expects to find in a profile. */
CASE_ON_REQUEST(known_traffic) {
  char **cells = global_zeroed(MIB), *local = local_zeroed(MIB);
  long old, one = 1;
  for (int i = 0; i < 100 + me; i++)
    OK(ARMCI_Put(local, cells[next], 3000, next));
  OK(ARMCI_GetS(cells[0], (int[]){128}, local, (int[]){64}, (int[]){64, 10}, 1, 0));
  OK(ARMCI_Acc(ARMCI_ACC_LNG, &one, local, cells[0], MIB, 0));
  OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, cells[1], 0, 1));
  OK(ARMCI_Create_mutexes(1));
  ARMCI_Lock(0, 1);
  ARMCI_Unlock(0, 1);
  usleep(me == 1 ? 300000 : 0);
  ARMCI_Barrier();
  OK(ARMCI_Destroy_mutexes());
  global_free(cells);
  free(local);
}
