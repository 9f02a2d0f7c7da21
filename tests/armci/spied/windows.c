/* The `served` route's optional windows, on the placement AB. */
#include "spy.h"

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

CASE(default_uses_no_windows) { CHECK(!large_transfers_use_windows(MIB)); }
