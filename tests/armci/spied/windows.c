/* The `served` route's optional windows, on the placement AB. */
#include "spy.h"
#include <pthread.h>
#include <sched.h>

/* Puts to the next rank and reads it back. Says whether any rank used a window for that. */
static bool large_transfers_use_windows(size_t bytes) {
  char **bases = global_zeroed(bytes), *sent = local_zeroed(MIB), *got = local_zeroed(MIB);
  long before = rma_transfers;
  memset(sent, me + 1, MIB);
  OK(ARMCI_Put(sent, bases[next] + bytes - MIB, MIB, next));
  OK(ARMCI_Get(bases[next] + bytes - MIB, got, MIB, next));
  CHECK_BYTES(got, sent, MIB);
  int used = rma_transfers > before;
  OK(MPI_Allreduce(MPI_IN_PLACE, &used, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD));
  global_free(bases);
  free(sent), free(got);
  return used;
}

CASE(allocation_goes_on_with_messages_if_its_window_is_refused) {
  CHECK(large_transfers_use_windows(MIB));
  long **kept = global_zeroed(sizeof(long));
  OK(ARMCI_PutValueLong(me + 1, kept[next], next));
  refuse_windows = true;
  CHECK(!large_transfers_use_windows(24 * MIB));
  CHECK(windows_refused > 0);
  refuse_windows = false;
  large_transfers_use_windows(48 * MIB);
  CHECK_EQ(ARMCI_GetValueLong(kept[next], next), me + 1);
  global_free(kept);
}

static bool default_uses_windows(void) {
  start_library();
  check_routes();
  bool used = large_transfers_use_windows(MIB);
  stop_library();
  return used;
}

static _Atomic bool polling;

/* Stands in for a network card, which completes transfers with no help from the application. */
static void *poll_mpi(void *unused) {
  for (int found; polling; sched_yield())
    PMPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  return unused;
}

CASE_BEFORE_INIT(default_picks_windows_only_where_they_progress_alone) {
  CHECK(!default_uses_windows());
  pthread_t card;
  polling = true;
  OK(pthread_create(&card, NULL, poll_mpi, NULL));
  /* The library's trial is short, and a busy machine may not run the thread in time. */
  for (int tries = 0; !default_uses_windows(); tries++)
    CHECK(tries < 200);
  polling = false;
  OK(pthread_join(card, NULL));
}
