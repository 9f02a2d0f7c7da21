/* Ranks that die, resources that run out, and other processes. tests/armci/faults.rs runs these. */
#define _GNU_SOURCE
#include "check.h"
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void die(int signal) { (void)signal, raise(SIGKILL); }

/* Whether the mapping around `address` has no name in any file system. */
static bool is_nameless(const void *address) {
  char line[1024];
  uintptr_t start = 0, end = 0;
  FILE *file = fopen("/proc/self/maps", "r");
  while ((uintptr_t)address < start || (uintptr_t)address >= end)
    CHECK(fgets(line, sizeof line, file) && sscanf(line, "%lx-%lx", &start, &end) == 2);
  fclose(file);
  return !strchr(line, '/') || strstr(line, "(deleted)");
}

/* With 100 live arrays, rank 0 does what kills it, and the others what then cannot finish. */
static void kill_rank_0(void (*victim)(long *cell), void (*survivor)(long *cell)) {
  long **bases = NULL;
  for (int i = 0; i < 100; i++)
    CHECK(is_nameless((bases = global_zeroed(100 * KIB))[me]));
  OK(ARMCI_Create_mutexes(1));
  printf("process %d holds only nameless memory\n", getpid());
  ARMCI_Barrier();
  usleep(200000); /* for the launcher to pass that on */
  if (me == 0) {
    victim(bases[0]);
    FAIL("the victim lives");
  }
  for (;;)
    survivor(bases[0]);
}

static void die_soon(void) {
  signal(SIGALRM, die);
  OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100000}, NULL));
}

/* With no memory kept warm, nearly all of the time goes into taking pages. */
static void allocate(long *cell) {
  void *bases[nproc];
  (void)cell, ARMCI_Set_shm_limit(0);
  OK(ARMCI_Malloc(bases, 16 * MIB));
  OK(ARMCI_Free(bases[me]));
}

static void die_allocating(long *cell) {
  for (die_soon();;)
    allocate(cell);
}

static void fetch_add(long *cell) {
  long old;
  OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, cell, 1, 0));
}

/* The source cannot be read, so the fault comes while the cell's lock is held. */
static void die_accumulating(long *cell) {
  long one = 1, *source = mmap(NULL, 8, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGSEGV, die);
  ARMCI_Acc(ARMCI_ACC_LNG, &one, source, cell, sizeof one, 0);
}

static void lock_and_unlock(long *cell) { (void)cell, ARMCI_Lock(0, 1), ARMCI_Unlock(0, 1); }
static void die_locking(long *cell) { (void)cell, ARMCI_Lock(0, 1), die(0); }
static void late_barrier(long *cell) { (void)cell, usleep(300000), ARMCI_Barrier(); }
static void die_in_barrier(long *cell) { (void)cell, die_soon(), ARMCI_Barrier(), pause(); }
static void die_serving(long *cell) { (void)cell, die_soon(), pause(); }

CASE_ON_REQUEST(killed_during_an_allocation) { kill_rank_0(die_allocating, allocate); }
CASE_ON_REQUEST(killed_during_an_accumulate) { kill_rank_0(die_accumulating, fetch_add); }
CASE_ON_REQUEST(killed_holding_a_mutex) { kill_rank_0(die_locking, lock_and_unlock); }
CASE_ON_REQUEST(killed_in_a_barrier) { kill_rank_0(die_in_barrier, late_barrier); }
CASE_ON_REQUEST(killed_while_its_helper_serves) { kill_rank_0(die_serving, fetch_add); }

/* An allocation of 1 GiB fails everywhere while the last rank has this limit, and harms nothing. */
static void run_short(int resource, rlim_t (*limit)(void)) {
  long **kept = global_zeroed(sizeof(long));
  void *bases[nproc];
  struct rlimit usual;
  OK(ARMCI_PutValueLong(me + 1, kept[next], next));
  ARMCI_Barrier();
  OK(getrlimit(resource, &usual));
  if (me == nproc - 1 && limit)
    OK(setrlimit(resource, &(struct rlimit){limit(), usual.rlim_max}));
  CHECK(ARMCI_Malloc(bases, me == 0 ? 1024 * MIB : 8) != 0);
  OK(setrlimit(resource, &usual));
  global_free(global_zeroed(8 * MIB));
  CHECK_EQ(ARMCI_GetValueLong(kept[next], next), me + 1);
  global_free(kept);
}

static rlim_t little_more_address_space(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%ld", &pages) == 1);
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE) + 256 * MIB;
}

CASE_ON_REQUEST(short_of_address_space) { run_short(RLIMIT_AS, little_more_address_space); }
CASE_ON_REQUEST(short_of_memory) { run_short(RLIMIT_AS, NULL); }

CASE_ON_REQUEST(allocation_needs_no_descriptor) {
  struct rlimit usual;
  /* MPI opens its connections when they are first used. */
  long **cells = global_zeroed(sizeof(long));
  for (int rank = 0; rank < nproc; rank++)
    CHECK_EQ(ARMCI_GetValueLong(cells[rank], rank), 0);
  global_free(cells);
  int lowest_free = dup(1);
  OK(close(lowest_free));
  OK(getrlimit(RLIMIT_NOFILE, &usual));
  OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free, usual.rlim_max}));
  cells = global_zeroed(32 * MIB);
  OK(ARMCI_PutValueLong(me + 1, cells[next], next));
  ARMCI_Barrier();
  CHECK_EQ(*cells[me], previous + 1);
  global_free(cells);
  OK(setrlimit(RLIMIT_NOFILE, &usual));
}

/* MPI has connected the ranks by then. The cases after this one run in the new namespaces. */
REGISTER(enter_separate_network_namespaces, WITH_MPI, false) {
  OK(MPI_Barrier(MPI_COMM_WORLD));
  OK(unshare(CLONE_NEWNET));
}

static int exit_code(pid_t child) {
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}

CASE_ON_REQUEST(another_user_cannot_open_our_memory) {
  void *bases = global_zeroed(8);
  int ours = 0;
  for (int descriptor = 0; descriptor < 1024; descriptor++) {
    char path[64], target[64] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), descriptor);
    if (readlink(path, target, sizeof target - 1) < 0 || !strstr(target, "memfd:ga-rs"))
      continue;
    pid_t child = fork();
    if (child == 0)
      _exit(setuid(65534) != 0 || open(path, O_RDONLY) >= 0 ? 0 : errno);
    CHECK_EQ(exit_code(child), EACCES);
    ours++;
  }
  CHECK(ours > 0);
  global_free(bases);
}

CASE_ON_REQUEST(forked_children_keep_nothing_and_hold_nothing_up) {
  long **cells = global_zeroed(sizeof(long));
  OK(system("grep -q memfd:ga-rs /proc/$PPID/maps && ! grep -q memfd:ga-rs /proc/$$/maps &&"
            "! ls -l /proc/$$/fd | grep -q memfd:ga-rs"));
  pid_t leaver = fork();
  if (leaver == 0)
    exit(7);
  CHECK_EQ(exit_code(leaver), 7);
  pid_t sleeper = fork();
  if (sleeper == 0)
    sleep(600), _exit(0);
  OK(ARMCI_PutValueLong(me + 1, cells[next], next));
  ARMCI_Barrier();
  CHECK_EQ(*cells[me], previous + 1);
  global_free(cells);
  OK(ARMCI_Finalize());
  OK(kill(sleeper, SIGKILL));
  OK(ARMCI_Init());
}
