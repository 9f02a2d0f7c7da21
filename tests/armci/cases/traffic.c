/* Counts and delays the library's calls to MPI. */
#include "traffic.h"
#include "check.h"
#include <unistd.h>

_Atomic bool delay_traffic;
_Atomic long traffic;

static void pass(void) {
  uint32_t mixed = (++traffic + seed + me * 101) * 2654435761u;
  if (delay_traffic && mixed >> 29 == 0)
    usleep(mixed >> 8 & 511);
}

int MPI_Isend(const void *from, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request *request) {
  pass();
  return PMPI_Isend(from, count, type, rank, tag, comm, request);
}

int MPI_Put(const void *from, int count, MPI_Datatype type, int rank, MPI_Aint offset,
            int target_count, MPI_Datatype target_type, MPI_Win window) {
  pass();
  return PMPI_Put(from, count, type, rank, offset, target_count, target_type, window);
}

int MPI_Accumulate(const void *from, int count, MPI_Datatype type, int rank, MPI_Aint offset,
                   int target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win window) {
  pass();
  return PMPI_Accumulate(from, count, type, rank, offset, target_count, target_type, op, window);
}

int MPI_Win_flush(int rank, MPI_Win window) {
  pass();
  return PMPI_Win_flush(rank, window);
}

int MPI_Win_flush_all(MPI_Win window) {
  pass();
  return PMPI_Win_flush_all(window);
}

static long traffic_of_idle_syncs(void) {
  ARMCI_Barrier();
  MPI_Barrier(MPI_COMM_WORLD);
  long before = traffic;
  MPI_Barrier(MPI_COMM_WORLD);
  for (int round = 0; round < 10; round++) {
    ARMCI_Fence(next);
    ARMCI_AllFence();
    armci_msg_barrier();
  }
  MPI_Barrier(MPI_COMM_WORLD);
  long spent = traffic - before;
  MPI_Barrier(MPI_COMM_WORLD);
  return spent;
}

CASE(idle_syncs_cost_no_more_with_many_live_arrays) {
  long count = effort(200, 2000), *(*arrays)[nproc] = local_zeroed(count * sizeof *arrays);
  long with_none = traffic_of_idle_syncs();
  for (long i = 0; i < count; i++) {
    OK(ARMCI_Malloc((void **)arrays[i], KIB));
    OK(ARMCI_PutValueLong(i, arrays[i][next], next));
  }
  CHECK_EQ(traffic_of_idle_syncs(), with_none);
  for (long i = 0; i < count; i++)
    OK(ARMCI_Free(arrays[i][me]));
  free(arrays);
}
