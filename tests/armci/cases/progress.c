/* Operations finish with no help from their target. A library that needs its help hangs here. */
#include "model.h"
#include <sched.h>

enum { DATA = 512 * KIB };

/* The `rma` route only progresses inside MPI, so there the receiver polls through the library. */
static void await_flag(int *flag, int value) {
  if (!on_rma_route())
    return spin_until(flag, value);
  while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) != value) {
    if (value % 2)
      ARMCIX_Progress();
    else
      ARMCI_GetValueInt(flag, me);
    sched_yield();
  }
}

static void flagged_rounds(void (*send)(char *from, char *to, int bytes, int *flag, int value)) {
  char **data = global_zeroed(DATA), *source = local_zeroed(DATA);
  int **flags = global_zeroed(sizeof(int));
  for (int round = 1; round <= 8; round++) {
    int bytes = 32 << 2 * (round - 1);
    fill_pattern(source, bytes, round + me);
    send(source, data[next], bytes, flags[next], round);
    await_flag(flags[me], round);
    check_pattern(data[me], bytes, round + previous);
    ARMCI_Barrier();
  }
  global_free(flags);
  global_free(data);
  free(source);
}

static void put_flag(char *from, char *to, int bytes, int *flag, int value) {
  OK(ARMCI_Put_flag(from, to, bytes, flag, value, next));
}

static void put_strided_flag(char *from, char *to, int bytes, int *flag, int value) {
  int count[] = {bytes / 8, 8}, stride[] = {bytes / 8};
  /* Libraries differ in what this returns, and Global Arrays ignores it. */
  ARMCI_PutS_flag(from, stride, to, stride, count, 1, flag, value, next);
}

/* As NGA_NbPut_notify does. */
static void two_unfenced_puts(char *from, char *to, int bytes, int *flag, int value) {
  armci_hdl_t first, second;
  ARMCI_INIT_HANDLE(&first);
  ARMCI_INIT_HANDLE(&second);
  OK(ARMCI_NbPut(from, to, bytes, next, &first));
  OK(ARMCI_NbPut(&value, flag, sizeof value, next, &second));
  OK(ARMCI_Wait(&second));
  OK(ARMCI_Wait(&first));
}

CASE(put_flag_lands_its_data_first) { flagged_rounds(put_flag); }
CASE(strided_put_flag_lands_its_data_first) { flagged_rounds(put_strided_flag); }
CASE(nonblocking_puts_to_one_target_land_in_order) { flagged_rounds(two_unfenced_puts); }

CASE(flag_arrives_while_its_sender_polls_before_the_wait) {
  char **data = global_zeroed(DATA), *source = local_zeroed(DATA);
  int **flags = global_zeroed(sizeof(int)), one = 1, target = (me + nproc / 2) % nproc;
  fill_pattern(source, DATA, 1);
  OK(ARMCI_NbPut(source, data[target], DATA, target, NULL));
  OK(ARMCI_NbPut(&one, flags[target], sizeof one, target, NULL));
  while (ARMCI_GetValueInt(flags[me], me) != 1)
    continue;
  check_pattern(data[me], DATA, 1);
  OK(ARMCI_WaitAll());
  global_free(flags);
  global_free(data);
  free(source);
}

CASE(write_lands_with_no_further_call_from_its_sender) {
  NEEDS(!on_rma_route());
  int **flags = global_zeroed(2 * sizeof(int)), one = 1;
  for (int round = 1; round <= 3; round++) {
    issue_contiguous((Operation){PUT, .completion = WAITED}, &round, flags[next], 4, next);
    spin_until(flags[me], round);
    OK(ARMCI_Acc(ARMCI_ACC_INT, &one, &one, flags[next] + 1, sizeof one, next));
    spin_until(flags[me] + 1, round);
    ARMCI_Barrier();
  }
  global_free(flags);
}

static void work_on(long *remote, int target) {
  long count = DATA / sizeof(long), *cells = local_zeroed(DATA), two = 2, old;
  for (long i = 0; i < count; i++)
    cells[i] = i;
  OK(ARMCI_Put(cells, remote, DATA, target));
  OK(ARMCI_Acc(ARMCI_ACC_LNG, &two, cells, remote, DATA, target));
  ARMCI_Fence(target);
  ARMCI_Lock(0, target);
  OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, remote + 5, 0, target));
  ARMCI_Unlock(0, target);
  CHECK_EQ(old, 15);
  OK(ARMCI_Get(remote, cells, DATA, target));
  for (long i = 0; i < count; i++)
    CHECK_EQ(cells[i], 3 * i);
  free(cells);
}

CASE(operations_finish_while_the_targets_compute) {
  NEEDS(!on_rma_route());
  long **data = global_zeroed(DATA);
  int **done = global_zeroed(sizeof(int));
  OK(ARMCI_Create_mutexes(1));
  for (int target = 1; me == 0 && target < nproc; target++)
    work_on(data[target], target);
  for (int target = 0; me == 0 && target < nproc; target++)
    OK(ARMCI_PutValueInt(1, done[target], target));
  spin_until(done[me], 1);
  OK(ARMCI_Destroy_mutexes());
  global_free(done);
  global_free(data);
}

CASE(operations_finish_while_the_targets_sit_in_mpi_barrier) {
  long **data = global_zeroed(DATA);
  OK(ARMCI_Create_mutexes(1));
  for (int target = 0; me == 0 && target < nproc; target++)
    work_on(data[target], target);
  MPI_Barrier(MPI_COMM_WORLD);
  OK(ARMCI_Destroy_mutexes());
  global_free(data);
}

/* Data and flag are both a word long. The sender leaves the library before the flag is seen. */
CASE_ON_REQUEST(flag_follows_a_burst_of_single_words) {
  enum { WORDS = 64 };
  long **data = global_zeroed(WORDS * sizeof(long)), words[WORDS];
  int **flags = global_zeroed(sizeof(int)), last = nproc - 1, sender = last - 1;
  for (int round = 1; round <= 20; round++) {
    if (me == sender) {
      for (int i = 0; i < WORDS; i++) {
        words[i] = round * WORDS + i;
        OK(ARMCI_NbPut(words + i, data[last] + i, sizeof(long), last, NULL));
      }
      OK(ARMCI_NbPut(&round, flags[last], sizeof round, last, NULL));
      if (round % 2 || on_rma_route())
        OK(ARMCI_WaitAll());
      if (on_rma_route())
        MPI_Recv(NULL, 0, MPI_BYTE, last, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      else
        spin_until(flags[me], round);
    } else if (me == last) {
      await_flag(flags[me], round);
      for (int i = 0; i < WORDS; i++)
        CHECK_EQ(data[me][i], round * WORDS + i);
      if (on_rma_route())
        MPI_Send(NULL, 0, MPI_BYTE, sender, 0, MPI_COMM_WORLD);
      else
        OK(ARMCI_PutValueInt(round, flags[sender], sender));
    }
    ARMCI_Barrier();
  }
  global_free(flags);
  global_free(data);
}
