/* How many calls to MPI some patterns take, on the placement AB. Rank 0 works on rank 1. */
#include "spy.h"

typedef enum { SCATTER, ACCUMULATE, GATHER } Kind;

enum { FEW = 3001 };

/* Runs one vector call on cells drawn from `range`, checks its result, and counts its MPI calls. */
static long calls_of_list(Kind kind, int count, int range) {
  /* Every other cell is used, so that no two segments can be joined. */
  long **bases = global_zeroed(2 * range * sizeof(long)), one = 1, calls = 0;
  long *values = local_zeroed(count * sizeof(long)), *want = local_zeroed(2 * range * sizeof(long));
  void **local = local_zeroed(count * sizeof *local), **remote = local_zeroed(count * sizeof *remote);
  for (int cell = 0; cell < 2 * range; cell++)
    want[cell] = bases[me][cell] = cell;
  ARMCI_Barrier();
  if (me == 0) {
    for (long i = 0; i < count; i++) {
      long cell = 2 * (range == count ? i * 7919 % count : below(range));
      local[i] = values + i, remote[i] = bases[1] + cell;
      values[i] = kind == SCATTER ? -cell : i;
      want[cell] = kind == SCATTER ? -cell : kind == ACCUMULATE ? want[cell] + i : cell;
    }
    armci_giov_t write = {local, remote, sizeof(long), count};
    armci_giov_t read = {remote, local, sizeof(long), count};
    calls -= sends + rma_transfers;
    OK(kind == GATHER    ? ARMCI_GetV(&read, 1, 1)
       : kind == SCATTER ? ARMCI_PutV(&write, 1, 1)
                         : ARMCI_AccV(ARMCI_ACC_LNG, &one, &write, 1, 1));
    calls += sends + rma_transfers;
    for (long i = 0; kind == GATHER && i < count; i++)
      CHECK_EQ(values[i], (long *)remote[i] - bases[1]);
    long *got = local_zeroed(2 * range * sizeof(long));
    OK(ARMCI_Get(bases[1], got, 2 * range * sizeof(long), 1));
    CHECK_BYTES(got, want, 2 * range * sizeof(long));
    free(got);
  }
  global_free(bases);
  free(values), free(want), free(local), free(remote);
  return calls;
}

static void repeats_cost_at_most(int factor, Kind kind) {
  int count = effort(200000, 200000);
  long distinct = calls_of_list(kind, count, count), repeated = calls_of_list(kind, count, FEW);
  CHECK(me != 0 || distinct > 0);
  if (repeated > factor * distinct)
    FAIL("repeated indices take %ld calls, and distinct ones %ld", repeated, distinct);
}

CASE(gather_of_repeated_indices) { repeats_cost_at_most(1, GATHER); }
CASE(scatter_of_repeated_indices) { repeats_cost_at_most(1, SCATTER); }
/* MPI forbids a datatype that names a cell twice, and a few thousand draws name some cell 10 times. */
CASE(accumulate_of_repeated_indices) { repeats_cost_at_most(on_rma_route() ? 10 : 1, ACCUMULATE); }

enum { BURST = 1000 };

static void burst(int bytes, bool with_handles) {
  static char source[BURST][16], got[BURST][32], want[BURST][32];
  static armci_hdl_t handles[BURST];
  char **bases = global_zeroed(sizeof got);
  if (me == 0) {
    memset(want, 0, sizeof want);
    for (int i = 0; i < BURST; i++) {
      memcpy(want[i], memset(source[i], 1 + i % 100, bytes), bytes);
      ARMCI_INIT_HANDLE(handles + i);
    }
    long calls = -sends;
    for (int i = 0; i < BURST; i++)
      OK(ARMCI_NbPut(source[i], bases[1] + i * 32, bytes, 1, with_handles ? handles + i : NULL));
    for (int i = 0; with_handles && i < BURST; i++)
      OK(ARMCI_Wait(handles + i));
    ARMCI_Fence(1);
    calls += sends;
    if (calls == 0 || calls > BURST / 2)
      FAIL("%d puts of %d bytes take %ld messages", BURST, bytes, calls);
    OK(ARMCI_Get(bases[1], got, sizeof got, 1));
    CHECK_BYTES(got, want, sizeof got);
  }
  global_free(bases);
}

CASE(burst_of_small_puts_shares_messages) {
  for (int bytes = 4; bytes <= 16; bytes *= 2)
    burst(bytes, true), burst(bytes, false);
}

/* MPI orders neither puts, nor accumulates to different locations. */
CASE(flag_is_issued_only_after_earlier_puts_are_flushed) {
  static long values[] = {1, 2, 3, 4};
  long **bases = global_zeroed(sizeof values);
  for (int i = 0; me == 0 && i < LENGTH(values); i++) {
    long before = flushes;
    OK(ARMCI_NbPut(values + i, bases[1] + i, sizeof(long), 1, NULL));
    CHECK(i == 0 || flushes > before);
  }
  global_free(bases);
}
