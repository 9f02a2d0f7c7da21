/* The task loop of chemistry codes, for any ARMCI, or with -DFLOOR for the woken floor.
 *
 * Both ranks repeat: draw a ticket from rank 0, get a tile from the other rank, compute, and
 * accumulate a tile back. A row's figure is the wall time of a task less the CPU time of its
 * computation. */
#include "timing.h"
#include <stdlib.h>
#include <time.h>
#ifdef FLOOR
#include "woken_floor.h"
#else
#include <armci.h>
#endif
#include "route.h"
#include "workers.h"

enum { TILE = 512 };

typedef struct {
  double input[TILE], output[TILE];
  long counter;
} Memory;

static Memory *memory[2];
static MPI_Comm workers;

static double cpu_time(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Returns the CPU time that it really took. */
static double compute(double seconds) {
  double start = cpu_time(), used;
  do
    compute_a_little();
  while ((used = cpu_time() - start) < seconds);
  return used;
}

/* Collective. Runs that many tasks in all, and returns the seconds lost for each. */
static double run_tasks(long tasks, double length) {
  double tile[TILE], two = 2;
  long ticket, done[2] = {0, 0};
  int other = 1 - me;
  for (int i = 0; i < TILE; i++)
    memory[me]->input[i] = i + 1, memory[me]->output[i] = 0;
  memory[me]->counter = 0;
  ARMCI_Barrier();

  double lost = -now();
  for (;; done[me]++) {
    ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &ticket, &memory[0]->counter, 1, 0);
    if (ticket >= tasks)
      break;
    tile[0] = tile[TILE - 1] = 0;
    ARMCI_Get(memory[other]->input, tile, sizeof tile, other);
    lost -= compute(length * (0.5 + drand48()));
    ARMCI_Acc(ARMCI_ACC_DBL, &two, tile, memory[other]->output, sizeof tile, other);
  }
  lost += now();

  ARMCI_Barrier();
  MPI_Allreduce(MPI_IN_PLACE, done, 2, MPI_LONG, MPI_SUM, workers);
  MPI_Allreduce(MPI_IN_PLACE, &lost, 1, MPI_DOUBLE, MPI_SUM, workers);
  CHECK(done[0] + done[1] == tasks);
  for (int i = 0; i < TILE; i++)
    CHECK(memory[me]->output[i] == 2.0 * (i + 1) * done[other]);
  return lost / tasks;
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    double seconds;
  } rows[] = {{"task_100us", 1e-4}, {"task_1ms", 1e-3}, {"task_10ms", 1e-2}};
  MPI_Init(&argc, &argv);
  ARMCI_Init();
  workers = working_ranks();
  start_timing(argc, argv, workers, ARMCI_Barrier);
  check_route();
  CHECK(ARMCI_Malloc((void **)memory, sizeof(Memory)) == 0);
  srand48(me + 1);
  for (int i = 0; i < LENGTH(rows); i++) {
    if (!begin_row(rows[i].name))
      continue;
    /* The time lost varies widely from task to task, so each rank computes for 20 times as long as
     * other rows take. */
    long tasks = 2 * (1 + 20e-3 * milliseconds / rows[i].seconds);
    run_tasks(20, 1e-4);
    report(run_tasks(tasks, rows[i].seconds));
  }
  ARMCI_Free(memory[me]);
  ARMCI_Finalize();
  MPI_Finalize();
  return 0;
}
