/* Collective and local allocation. */
#include "model.h"
#include <sys/resource.h>
#include <unistd.h>

static int size_on(int rank, int round) { return (rank + round) % 3 * (1001 + 4096 * round); }

CASE(sizes_differ_and_an_empty_slice_is_null) {
  char *bases[nproc], got[64 * KIB];
  for (int round = 0; round < 4; round++) {
    OK(ARMCI_Malloc((void **)bases, size_on(me, round)));
    fill_pattern(bases[me], size_on(me, round), me);
    ARMCI_Barrier();
    for (int rank = 0; rank < nproc; rank++) {
      CHECK_EQ(bases[rank] == NULL, size_on(rank, round) == 0);
      if (bases[rank])
        OK(ARMCI_Get(bases[rank], got, size_on(rank, round), rank));
      check_pattern(got, size_on(rank, round), rank);
    }
    OK(ARMCI_Free(bases[me]));
  }
}

CASE(allocation_that_is_empty_everywhere) {
  long **kept = global_zeroed(me == nproc - 1 ? sizeof(long) : 0), old;
  void *bases[nproc];
  memset(bases, -1, sizeof bases);
  OK(ARMCI_Malloc(bases, 0));
  for (int rank = 0; rank < nproc; rank++)
    CHECK(bases[rank] == NULL);
  OK(ARMCI_Free(NULL));
  OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, kept[nproc - 1], 1, nproc - 1));
  CHECK(old >= 0 && old < nproc);
  global_free(kept);
}

CASE(addresses_agree_modulo_16) {
  for (int bytes = 1; bytes < 100; bytes += 19) {
    void **bases = global_zeroed(bytes + me);
    int own = (uintptr_t)bases[me] % 16, owners[nproc];
    MPI_Allgather(&own, 1, MPI_INT, owners, 1, MPI_INT, MPI_COMM_WORLD);
    for (int rank = 0; rank < nproc; rank++)
      CHECK_EQ((uintptr_t)bases[rank] % 16, owners[rank]);
    global_free(bases);
  }
}

CASE(memdev_forms_are_aliases) {
  long *plain[nproc], *grouped[nproc];
  ARMCI_Group world;
  ARMCI_Group_get_world(&world);
  OK(ARMCI_Malloc_memdev((void **)plain, sizeof(long), "dram"));
  OK(ARMCI_Malloc_group_memdev((void **)grouped, sizeof(long), &world, "dram"));
  OK(ARMCI_PutValueLong(me, plain[next], next));
  OK(ARMCI_PutValueLong(-me, grouped[next], next));
  ARMCI_Barrier();
  CHECK_EQ(*plain[me], previous);
  CHECK_EQ(*grouped[me], -previous);
  OK(ARMCI_Free_memdev(plain[me]));
  OK(ARMCI_Free_group(grouped[me], &world));
}

CASE(local_memory_serves_as_a_buffer) {
  char **bases = global_zeroed(MIB), *buffer = ARMCI_Malloc_local(MIB);
  CHECK(buffer && (uintptr_t)buffer % 8 == 0);
  fill_pattern(buffer, MIB, me);
  OK(ARMCI_Put(buffer, bases[next], MIB, next));
  OK(ARMCI_Free_local(buffer));
  ARMCI_Barrier();
  check_pattern(bases[me], MIB, previous);
  global_free(bases);
}

/* Rank 0 is late. Its read must find the old data, and its write must not reach the next array. */
CASE(free_waits_for_every_members_operations) {
  static char late[64 * KIB], zeros[64 * KIB];
  for (int round = 0; round < 3; round++) {
    char **bases = global_zeroed(sizeof late);
    fill_pattern(bases[me], sizeof late, me);
    ARMCI_Barrier();
    if (me == 0) {
      usleep(5000);
      OK(ARMCI_Get(bases[previous], late, sizeof late, previous));
      check_pattern(late, sizeof late, previous);
      OK(ARMCI_NbPut(late, bases[previous], sizeof late, previous, NULL));
    }
    global_free(bases);
    bases = global_zeroed(sizeof late);
    CHECK_BYTES(bases[me], zeros, sizeof zeros);
    global_free(bases);
  }
}

CASE(arrays_freed_in_any_order_never_overlap) {
  enum { LIVE = 12 };
  char **arrays[LIVE] = {0};
  int bytes[LIVE];
  for (long round = 0; round < effort(300, 10000) + LIVE; round++) {
    int slot = round < LIVE ? round : below(LIVE);
    MPI_Bcast(&slot, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (arrays[slot]) {
      check_pattern(arrays[slot][me], bytes[slot], slot);
      global_free(arrays[slot]);
    }
    bytes[slot] = any_size(MIB) - 1;
    arrays[slot] = global_zeroed(bytes[slot]);
    fill_pattern(arrays[slot][me], bytes[slot], slot);
  }
  for (int slot = 0; slot < LIVE; slot++) {
    check_pattern(arrays[slot][me], bytes[slot], slot);
    global_free(arrays[slot]);
  }
}

CASE(new_array_is_known_everywhere_at_once) {
  long *bases[nproc];
  for (long round = 0; round < effort(300, 10000); round++) {
    long cells = nproc + (round * 7919 % 1000 << round % 11);
    OK(ARMCI_Malloc((void **)bases, cells * sizeof(long)));
    for (int rank = 0; rank < nproc; rank++)
      OK(ARMCI_PutValueLong(round + me, bases[rank] + cells - 1 - me, rank));
    ARMCI_Barrier();
    for (int rank = 0; rank < nproc; rank++)
      CHECK_EQ(bases[me][cells - 1 - rank], round + rank);
    OK(ARMCI_Free(bases[me]));
  }
}

CASE(many_live_arrays_need_no_descriptor_or_mapping_each) {
  struct rlimit usual, low;
  OK(getrlimit(RLIMIT_NOFILE, &usual));
  low = (struct rlimit){256, usual.rlim_max};
  OK(setrlimit(RLIMIT_NOFILE, &low));
  long count = effort(2000, 30000), *(*arrays)[nproc] = local_zeroed(count * sizeof *arrays);
  int descriptors = open_descriptors(), maps = mappings();
  for (long i = 0; i < count; i++) {
    OK(ARMCI_Malloc((void **)arrays[i], 200));
    OK(ARMCI_PutValueLong(i + me, arrays[i][next], next));
  }
  ARMCI_Barrier();
  CHECK(open_descriptors() - descriptors < 40);
  CHECK(mappings() - maps < 100);
  for (long i = 0; i < count; i++) {
    CHECK_EQ(*arrays[i][me], i + previous);
    OK(ARMCI_Free(arrays[i][me]));
  }
  free(arrays);
  OK(setrlimit(RLIMIT_NOFILE, &usual));
}

CASE(endless_allocate_and_free_pairs_keep_memory_flat) {
  long pairs = effort(1000, 1100000), settled = 0;
  char *bases[nproc];
  for (long pair = 0; pair < pairs; pair++) {
    OK(ARMCI_Malloc((void **)bases, 64 * KIB));
    memset(bases[me], 1, pair < 2000 ? 64 * KIB : 1);
    OK(ARMCI_Free(bases[me]));
    if (pair == 10)
      settled = resident_bytes();
  }
  CHECK(resident_bytes() - settled < 4 * MIB);
}

/* One rank asks for 64 TiB. */
CASE_ON_REQUEST(allocation_that_does_not_fit_fails_on_every_rank) {
  void *bases[nproc];
  CHECK(ARMCI_Malloc(bases, me == nproc - 1 ? 1L << 46 : 8) != 0);
  long **small = global_zeroed(sizeof(long));
  OK(ARMCI_PutValueLong(me + 1, small[next], next));
  ARMCI_Barrier();
  CHECK_EQ(*small[me], previous + 1);
  global_free(small);
}

/* Rows of 1 MiB, 2 MiB apart in a slice of 5 GiB: both the total and the offsets pass 2^31. */
CASE_ON_REQUEST(sizes_beyond_int) {
  enum { ROWS = 2560 };
  int owner = nproc - 1, count[] = {MIB, ROWS}, dense[] = {MIB}, spaced[] = {2 * MIB};
  long **bases = global_zeroed(me == owner ? 2L * ROWS * MIB : 0), row = MIB / sizeof(long), one = 1;
  if (me == 0) {
    long *cells = local_zeroed((size_t)ROWS * MIB);
    for (long i = 0; i < ROWS * row; i++)
      cells[i] = i;
    OK(ARMCI_PutS(cells, dense, bases[owner], spaced, count, 1, owner));
    OK(ARMCI_AccS(ARMCI_ACC_LNG, &one, cells, dense, bases[owner], spaced, count, 1, owner));
    OK(ARMCI_GetS(bases[owner], spaced, cells, dense, count, 1, owner));
    for (long i = 0; i < ROWS * row; i++)
      CHECK(cells[i] == 2 * i);
    free(cells);
  }
  ARMCI_Barrier();
  for (long i = 0; me == owner && i < 2 * ROWS * row; i++)
    CHECK(bases[me][i] == (i / row % 2 ? 0 : 2 * (i / (2 * row) * row + i % row)));
  global_free(bases);
}

/* Global Arrays keeps small arrays for all its life, and they must not pin what others have freed. */
CASE(freed_memory_serves_larger_arrays_beside_a_live_one) {
  NEEDS(nproc <= 2);
  void *small = global_zeroed(KIB), *bases[nproc];
  long before = resident_bytes();
  for (long size = 100; size <= 220; size += 60) {
    OK(ARMCI_Malloc(bases, me == 0 ? size * MIB : 0));
    OK(ARMCI_Free(bases[me]));
  }
  CHECK(resident_bytes() - before < 270 * MIB);
  global_free(small);
}
