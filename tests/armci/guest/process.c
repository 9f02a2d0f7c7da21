/* The library leaves the process, and its MPI, as they would be without it. */
#define _GNU_SOURCE
#include "guest.h"
#include <signal.h>
#include <sys/mman.h>

void start_library(void) { OK(ARMCI_Init()); }
void stop_library(void) { OK(ARMCI_Finalize()); }

void use_every_rank(void) {
  long **cells = global_zeroed(sizeof(long)), old;
  for (int rank = 0; rank < nproc; rank++)
    OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, cells[rank], 1, rank));
  ARMCI_Barrier();
  CHECK_EQ(*cells[me], nproc);
  global_free(cells);
}

CASE_BEFORE_INIT(signal_handlers_and_environment_are_kept) {
  struct sigaction before[32] = {0}, after;
  stack_t stack_before, stack_after;
  for (int signal = 1; signal < LENGTH(before); signal++)
    OK(sigaction(signal, NULL, before + signal));
  OK(sigaltstack(NULL, &stack_before));
  const char *events = getenv("UCX_MEM_EVENTS");
  start_library();
  use_every_rank();
  for (int signal = 1; signal < LENGTH(before); signal++)
    OK(sigaction(signal, NULL, &after)), CHECK(after.sa_handler == before[signal].sa_handler);
  OK(sigaltstack(NULL, &stack_after));
  CHECK(stack_after.ss_sp == stack_before.ss_sp && getenv("UCX_MEM_EVENTS") == events);
  stop_library();
}

#ifdef OPEN_MPI
#include <dlfcn.h>

static volatile int heard;
static char *volatile watched;

static void on_release(void *start, size_t bytes, void *data, bool from_malloc) {
  (void)data, (void)from_malloc;
  heard |= (size_t)(watched - (char *)start) < bytes;
}

static void check_that_mpi_hears_of_freed_pages(void) {
  watched = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  heard = 0, madvise(watched, MIB, MADV_DONTNEED), CHECK(heard);
  heard = 0, munmap(watched, MIB), CHECK(heard);
  watched = malloc(64 * MIB);
  heard = 0, free(watched), CHECK(heard);
}

/* Open MPI tells a network's registration cache of freed pages through this hook. */
CASE_BEFORE_INIT(memory_hooks_are_kept) {
  int (*open_framework)(void *, int) = dlsym(RTLD_DEFAULT, "mca_base_framework_open");
  int (*add_hook)(void *, void *) = dlsym(RTLD_DEFAULT, "opal_mem_hooks_register_release");
  OK(open_framework(dlsym(RTLD_DEFAULT, "opal_memory_base_framework"), 0));
  OK(add_hook(on_release, NULL));
  check_that_mpi_hears_of_freed_pages();
  start_library();
  use_every_rank();
  check_that_mpi_hears_of_freed_pages();
  stop_library();
}
#endif

static int wanted_level(void) {
  int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED, MPI_THREAD_MULTIPLE};
  return levels[atoi(getenv("LEVEL"))];
}

static void run_at_the_wanted_level(void) {
  int level;
  OK(MPI_Query_thread(&level));
  CHECK_EQ(level, wanted_level());
  learn_ranks();
  start_library();
  use_every_rank();
  stop_library();
  OK(MPI_Finalize());
}

CASE_BEFORE_MPI(thread_level_is_granted) {
  int level;
  CHECK(!getenv("OMPI_MPI_THREAD_LEVEL"));
  OK(MPI_Init_thread(NULL, NULL, wanted_level(), &level));
  run_at_the_wanted_level();
}

CASE_BEFORE_MPI(plain_init_gives_the_level) {
  OK(MPI_Init(NULL, NULL));
  run_at_the_wanted_level();
}
