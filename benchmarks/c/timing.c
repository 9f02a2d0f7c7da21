#include "timing.h"
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int me;
double milliseconds;

static MPI_Comm workers;
static void (*wait_for_all)(void);
static char **patterns;
static const char *row = "start-up";

void start_timing(int argc, char **argv, MPI_Comm comm, void (*barrier)(void)) {
  int size;
  workers = comm;
  wait_for_all = barrier;
  MPI_Comm_rank(comm, &me);
  MPI_Comm_size(comm, &size);
  CHECK(size == 2 && argc >= 2);
  milliseconds = atof(argv[1]);
  patterns = argv + 2;
}

bool begin_row(const char *name) {
  row = name;
  for (char **pattern = patterns; *pattern; pattern++)
    if (fnmatch(*pattern, name, 0) == 0)
      return true;
  return !*patterns;
}

void report(double seconds) {
  if (me == 0)
    printf("row %s %.6g\n", row, seconds * 1e6), fflush(stdout);
}

void fail(const char *condition, const char *file, int line) {
  fprintf(stderr, "%s is wrong on rank %d: %s:%d: not true: %s\n", row, me, file, line, condition);
  exit(1);
}

double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static double slower_rank(double seconds) {
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, workers);
  return seconds;
}

static double time_batch(void (*batch)(long count), long count, long *total) {
  wait_for_all();
  double start = now();
  batch(count);
  double seconds = now() - start;
  wait_for_all();
  *total += count;
  return slower_rank(seconds);
}

static int ascending(const void *left, const void *right) {
  return (*(const double *)left > *(const double *)right) -
         (*(const double *)left < *(const double *)right);
}

static double median(double *values, int count) {
  qsort(values, count, sizeof *values, ascending);
  return values[count / 2];
}

double measure(void (*batch)(long count), long *total) {
  double share = milliseconds * 1e-3 / 5, seconds[3];
  long count = 1;
  *total = 0;
  time_batch(batch, 1, total);
  /* One slow batch may be an interruption, so it takes two in a row to settle the count. */
  for (int settled = 0; settled < 2;) {
    double taken = time_batch(batch, count, total);
    if (taken >= share * 0.7)
      seconds[settled++] = taken;
    else
      settled = 0, count = 1 + count * (taken * 20 < share ? 20 : share / taken);
  }
  seconds[2] = time_batch(batch, count, total);
  return median(seconds, 3) / count;
}

void compute_a_little(void) {
  static volatile double kept = 1;
  double value = kept;
  for (int i = 0; i < 4000; i++)
    value = value * 0.999 + 0.5;
  kept = value;
}

void compute_for(double seconds) {
  for (double end = now() + seconds; now() < end;)
    compute_a_little();
}

/* Most pieces run undisturbed, so their median is the speed of the core at this moment, and their
 * mean adds the time that other threads and processes took from it. */
void time_computation(void) {
  enum { MOST = 1 << 18 };
  if (!begin_row("compute"))
    return;
  double *pieces = allocate(MOST * sizeof *pieces);
  int count = 0;
  wait_for_all();
  double start = now(), last = start;
  while (count < MOST && last - start < 8e-3 * milliseconds) {
    compute_a_little();
    pieces[count] = now() - last;
    last += pieces[count++];
  }
  wait_for_all();
  report(slower_rank(1e-3 * (last - start) / count / median(pieces, count)));
  free(pieces);
}

void *allocate(size_t bytes) {
  void *memory = aligned_alloc(4096, (bytes + 4095) / 4096 * 4096);
  CHECK(memory);
  return memset(memory, 0, bytes);
}
