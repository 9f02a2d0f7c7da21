/* Runs the registered cases.
 *
 *   PROGRAM [CASE...] [-CASE...]
 *
 * With no CASE it runs all the default ones. -CASE leaves one out. If $ARMCI_TEST_SECONDS is set,
 * a case that takes longer ends the job. */
#include "check.h"
#include <signal.h>
#include <stdarg.h>
#include <time.h>
#include <unistd.h>

typedef struct {
  const char *name;
  void (*body)(void);
  Setting setting;
  bool by_default, named, left_out;
} Case;

static Case cases[512];
static int case_count;
static const char *running = "start-up", *unmet_need;
int me, nproc, next, previous;

void add_case(const char *name, void (*body)(void), Setting setting, bool by_default) {
  CHECK(case_count < LENGTH(cases));
  cases[case_count++] = (Case){name, body, setting, by_default, false, false};
}

void fail(const char *file, int line, const char *format, ...) {
  char cause[512];
  va_list values;
  va_start(values, format);
  vsnprintf(cause, sizeof cause, format, values);
  va_end(values);
  fprintf(stderr, "FAILED %s on rank %d, seed %lu: %s:%d: %s\n", running, me, seed, file, line,
          cause);
  /* After a plain exit, MPICH's launcher leaves the other hosts running. It needs a moment to pass
   * the line on. */
  usleep(100000);
  raise(SIGKILL);
  _exit(1);
}

void check_equal(const char *file, int line, const char *what, long double got, long double want) {
  if (got != want)
    fail(file, line, "%s is %.20Lg, not %.20Lg", what, got, want);
}

void check_bytes(const char *file, int line, const void *got, const void *want, size_t bytes) {
  if (memcmp(got, want, bytes) == 0)
    return;
  const unsigned char *left = got, *right = want;
  size_t at = 0;
  while (at < bytes - 1 && left[at] == right[at])
    at++;
  fail(file, line, "byte %zu of %zu is %#x, not %#x", at, bytes, left[at], right[at]);
}

void skip_case(const char *need) { unmet_need = need; }

void learn_ranks(void) {
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  MPI_Comm_size(MPI_COMM_WORLD, &nproc);
  next = (me + 1) % nproc;
  previous = (me + nproc - 1) % nproc;
}

static void move_to(Setting wanted) {
  static Setting current = WITH_NOTHING;
  if (current == WITH_NOTHING && wanted != WITH_NOTHING) {
    OK(MPI_Init(NULL, NULL));
    learn_ranks();
  }
  if (current != WITH_LIBRARY && wanted == WITH_LIBRARY) {
    start_library();
    check_routes();
  }
  if (current == WITH_LIBRARY && wanted != WITH_LIBRARY)
    stop_library();
  if (current != WITH_NOTHING && wanted == WITH_NOTHING)
    OK(MPI_Finalize());
  current = wanted;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static void run(const Case *chosen) {
  const char *seconds = getenv("ARMCI_TEST_SECONDS");
  running = chosen->name;
  unmet_need = NULL;
  move_to(chosen->setting);
  seed_case(running);
  alarm(seconds ? atoi(seconds) : 0);
  double start = now();
  chosen->body();
  if (chosen->setting != WITH_NOTHING)
    OK(MPI_Barrier(MPI_COMM_WORLD));
  if (me == 0 && unmet_need)
    printf("SKIPPED %s: needs %s\n", running, unmet_need);
  else if (me == 0)
    printf("ok %s (%.2f s)\n", running, now() - start);
}

static Case *find(const char *name) {
  for (int i = 0; i < case_count; i++)
    if (strcmp(cases[i].name, name) == 0)
      return &cases[i];
  FAIL("there is no case %s", name);
}

int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  bool any_named = false;
  for (int i = 1; i < argc; i++) {
    if (argv[i][0] == '-')
      find(argv[i] + 1)->left_out = true;
    else
      any_named = find(argv[i])->named = true;
  }
  int chosen = 0;
  for (Case *each = cases; each < cases + case_count; each++)
    if ((any_named ? each->named : each->by_default) && !each->left_out)
      chosen++, run(each);
  if (chosen == 0)
    FAIL("no case is left to run");
  running = "shutdown";
  move_to(WITH_NOTHING);
  if (me == 0)
    puts("all cases ended");
  return 0;
}
