/* Time and memory of five kinds of work at a usual size and at ten times that, on two ranks. Rank 0
 * works on rank 1's memory. With the argument "crowd", a fixed total of work on any number of ranks. */
#include "timing.h"
#include <armci.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 10 << 20 }; /* doubles */

static double *matrix[2], *local, one = 1;
static void **near, **far, *(*arrays)[2];
static armci_hdl_t *handles;
static int size;

static long kib(const char *field) {
  char line[256];
  long value = 0;
  FILE *file = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, file))
    if (strncmp(line, field, strlen(field)) == 0)
      value = atol(line + strlen(field));
  fclose(file);
  return value;
}

static void length(void) { ARMCI_Acc(ARMCI_ACC_DBL, &one, local, matrix[1], size * 8, 1); }

static void rows(void) {
  ARMCI_AccS(ARMCI_ACC_DBL, &one, local, (int[]){128}, matrix[1], (int[]){256}, (int[]){128, size}, 1, 1);
}

static void vector(void) { ARMCI_AccV(ARMCI_ACC_DBL, &one, &(armci_giov_t){near, far, 8, size}, 1, 1); }

static void live_handles(void) {
  for (int i = 0; i < size; i++)
    ARMCI_INIT_HANDLE(&handles[i]), ARMCI_NbGet(far[i], near[i], 8, 1, &handles[i]);
  for (int i = size - 1; i >= 0; i--)
    ARMCI_Wait(&handles[i]);
}

static void live_arrays(void) {
  for (int i = 0; i < size; i++)
    CHECK(ARMCI_Malloc(arrays[i], 64) == 0);
  for (int i = 0; i < size; i++)
    ARMCI_Free(arrays[i][me]);
}

static const struct {
  const char *name;
  void (*once)(void);
  int size;
} KINDS[] = {
    {"transfer length", length, MOST / 10}, {"patch rows", rows, 30000},
    {"vector length", vector, 100000},      {"live handles", live_handles, 10000},
    {"live arrays", live_arrays, 3000},
};
static void (*once)(void);

static void batch(long count) {
  while (count-- && (me == 0 || once == live_arrays))
    once(), ARMCI_AllFence();
}

static void growth(void) {
  enum { ITEMS = 1000000 };
  local = allocate(MOST * sizeof(double));
  near = allocate(ITEMS * sizeof *near), far = allocate(ITEMS * sizeof *far);
  handles = allocate(ITEMS * sizeof *handles), arrays = allocate(ITEMS * sizeof *arrays);
  CHECK(ARMCI_Malloc((void **)matrix, MOST * sizeof(double)) == 0);
  for (int i = 0; i < ITEMS; i++)
    near[i] = local + i, far[i] = matrix[1] + i * 10;
  /* A peer's pages count as resident here once they are touched, so that happens first. */
  if (me == 0 && ARMCI_Same_node(1))
    memset(matrix[1], 0, MOST * sizeof(double));
  for (int kind = 0; kind < LENGTH(KINDS); kind++)
    for (int factor = 1; factor <= 10; factor *= 10) {
      long total, before = kib("VmHWM:");
      once = KINDS[kind].once, size = KINDS[kind].size * factor;
      double seconds = measure(batch, &total);
      if (me == 0)
        printf("%-16s %9d %12.0f us, peak memory +%ld KiB\n", KINDS[kind].name, size, seconds * 1e6,
               kib("VmHWM:") - before);
    }
}

/* Tickets, each with some arithmetic and an accumulate, and a sync after every 500. */
static void crowd(int ranks) {
  enum { ROUNDS = 200, TICKETS = 500, CELLS = 4096 };
  double *sums[ranks], *ones = allocate(CELLS * sizeof(double)), total = 0;
  long *counters[ranks], ticket;
  CHECK(ARMCI_Malloc((void **)sums, CELLS * sizeof(double)) == 0);
  CHECK(ARMCI_Malloc((void **)counters, ROUNDS * sizeof(long)) == 0);
  memset(sums[me], 0, CELLS * sizeof(double)), memset(counters[me], 0, ROUNDS * sizeof(long));
  ARMCI_Barrier();
  double start = now();
  for (int round = 0; round < ROUNDS; round++, ARMCI_Barrier())
    while (ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &ticket, counters[0] + round, 1, 0), ticket < TICKETS) {
      for (int i = 0; i < CELLS; i++)
        ones[i] = 1;
      ARMCI_Acc(ARMCI_ACC_DBL, &one, ones, sums[ticket % ranks], CELLS * 8, ticket % ranks);
    }
  total = sums[me][0];
  armci_msg_dgop(&total, 1, "+");
  CHECK(total == ROUNDS * TICKETS);
  if (me == 0)
    printf("fixed work on %d ranks: %.3f s\n", ranks, now() - start);
}

int main(int argc, char **argv) {
  int ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  long with_mpi = kib("VmRSS:");
  ARMCI_Init();
  if (argc > 1) {
    crowd(ranks);
  } else {
    start_timing(2, (char *[]){argv[0], "100", NULL}, MPI_COMM_WORLD, ARMCI_Barrier);
    if (me == 0)
      printf("idle: %ld KiB beyond MPI_Init\n", kib("VmRSS:") - with_mpi);
    growth();
  }
  ARMCI_Finalize();
  return MPI_Finalize();
}
