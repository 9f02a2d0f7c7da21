/* A program that asks MPI for a lower thread level than a helper thread needs. */
#include "check.h"

enum { CELLS = 100000, BYTES = CELLS * sizeof(long) };

CASE_BEFORE_MPI(funneled_job_works) {
  static long values[CELLS];
  int level;
  OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level));
  CHECK_EQ(level, MPI_THREAD_FUNNELED);
  learn_ranks();
  start_library();
  long **data = global_zeroed(BYTES), **counters = global_zeroed(2 * sizeof(long)), two = 2, ticket;
  for (int i = 0; i < CELLS; i++)
    values[i] = i + me;
  OK(ARMCI_Put(values, data[next], BYTES, next));
  OK(ARMCI_Acc(ARMCI_ACC_LNG, &two, values, data[next], BYTES, next));
  OK(ARMCI_Get(data[next], values, BYTES, next));
  for (int i = 0; i < CELLS; i++)
    CHECK_EQ(values[i], 3 * (i + me));

  OK(ARMCI_Create_mutexes(1));
  for (int round = 0; round < 10; round++) {
    OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &ticket, counters[0], 1, 0));
    ARMCI_Lock(0, nproc - 1);
    OK(ARMCI_PutValueLong(ARMCI_GetValueLong(counters[0] + 1, 0) + 1, counters[0] + 1, 0));
    ARMCI_Fence(0);
    ARMCI_Unlock(0, nproc - 1);
  }
  armci_msg_lgop(&two, 1, "+");
  CHECK_EQ(two, 2 * nproc);
  ARMCI_Barrier();
  CHECK_EQ(ARMCI_GetValueLong(counters[0], 0), 10 * nproc);
  CHECK_EQ(ARMCI_GetValueLong(counters[0] + 1, 0), 10 * nproc);
  OK(ARMCI_Destroy_mutexes());
  global_free(counters), global_free(data);
  stop_library();
  OK(MPI_Finalize());
}
