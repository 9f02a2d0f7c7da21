/* The library keeps to the thread level that MPI was started with. */
#include "spy.h"
#include <unistd.h>

/* Check mode holds writes back, and lands them later from a thread of its own. */
CASE_BEFORE_MPI(only_the_caller_enters_mpi_when_it_is_serialized) {
  enum { CELLS = 2000 };
  int level;
  OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level));
  CHECK_EQ(level, MPI_THREAD_SERIALIZED);
  learn_ranks();
  start_library();
  long **bases = global_zeroed(CELLS * sizeof(long));
  for (int i = 0; i < CELLS; i++)
    OK(ARMCI_PutValueLong(i + 1, bases[next] + i, next));
  /* The application may be inside MPI at any time that it is outside the library. */
  usleep(400000);
  ARMCI_Barrier();
  for (int i = 0; i < CELLS; i++)
    CHECK_EQ(bases[me][i], i + 1);
  global_free(bases);
  stop_library();
  CHECK_EQ(calls_from_other_threads, 0);
  OK(MPI_Finalize());
}
