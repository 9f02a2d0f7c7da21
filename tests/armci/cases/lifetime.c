/* Starting and ending the library. */
#include "check.h"
#include <limits.h>
#include <signal.h>
#include <unistd.h>

void start_library(void) { OK(ARMCI_Init()); }
void stop_library(void) { OK(ARMCI_Finalize()); }

/* Checks that ARMCI's world is `comm`, and that transfers work in it. Leaks an array. */
static void use_world(MPI_Comm comm) {
  int rank, size, likeness;
  ARMCI_Group world;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  CHECK(ARMCI_Initialized());
  CHECK_EQ(armci_msg_me(), rank);
  CHECK_EQ(armci_msg_nproc(), size);
  ARMCI_Group_get_world(&world);
  MPI_Comm_compare(world.comm, comm, &likeness);
  CHECK(likeness == MPI_CONGRUENT || likeness == MPI_IDENT);
  long *bases[size];
  OK(ARMCI_Malloc((void **)bases, sizeof(long)));
  OK(ARMCI_PutValueLong(rank + 1, bases[(rank + 1) % size], (rank + 1) % size));
  ARMCI_Barrier();
  CHECK_EQ(*bases[rank], (rank + size - 1) % size + 1);
}

static void check_ended(void) {
  int one = 1, sum;
  CHECK(!ARMCI_Initialized());
  OK(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
  CHECK_EQ(sum, nproc);
}

static MPI_Comm split(int colour, int key) {
  MPI_Comm comm;
  OK(MPI_Comm_split(MPI_COMM_WORLD, colour, key, &comm));
  return comm;
}

CASE_BEFORE_INIT(init_is_counted_and_may_follow_the_last_finalize) {
  int argc = 1;
  char *words[] = {"program", NULL}, **argv = words;
  CHECK(!ARMCI_Initialized());
  OK(ARMCI_Init());
  OK(ARMCI_Init_args(&argc, &argv));
  OK(ARMCI_Finalize());
  use_world(MPI_COMM_WORLD);
  OK(ARMCI_Finalize());
  check_ended();
  ARMCI_Finalize();
  OK(ARMCI_Init_thread(MPI_THREAD_SINGLE));
  use_world(MPI_COMM_WORLD);
  OK(ARMCI_Finalize());
  check_ended();
}

CASE_BEFORE_INIT(init_thread_comm_takes_its_communicator) {
  MPI_Comm reversed = split(0, -me);
  OK(ARMCI_Init_thread_comm(MPI_THREAD_SINGLE, reversed));
  use_world(reversed);
  OK(ARMCI_Finalize());
  check_ended();
  MPI_Comm_free(&reversed);
}

/* The calls of GA_Initialize_comm and GA_Terminate, and then a second session. */
CASE_BEFORE_MPI(plain_init_keeps_the_communicator_of_init_mpi_comm) {
  OK(MPI_Init(NULL, NULL));
  learn_ranks();
  MPI_Comm reversed = split(0, -me);
  CHECK(ARMCI_Init_mpi_comm(reversed) != 0);
  OK(ARMCI_Init());
  use_world(reversed);
  OK(ARMCI_Finalize());
  MPI_Comm_free(&reversed);
  OK(MPI_Finalize());
}

/* The last rank of an odd number never starts the library. */
CASE_BEFORE_INIT(disjoint_pairs_initialise_at_once) {
  MPI_Comm pair = split(me / 2, me / 2 % 2 ? -me : me);
  if (me / 2 < nproc / 2 || nproc == 1) {
    CHECK(ARMCI_Init_mpi_comm(pair) != 0);
    use_world(pair);
    OK(ARMCI_Finalize());
  }
  check_ended();
  MPI_Comm_free(&pair);
}

CASE_BEFORE_INIT(sessions_on_alternating_communicators_leak_nothing) {
  MPI_Comm comms[] = {split(0, -me), split(me % 2, me)};
  int descriptors = 0, maps = 0, running = 0;
  for (long round = 0; round < 2 + 2 * effort(3, 49); round++) {
    OK(ARMCI_Init_thread_comm(MPI_THREAD_SINGLE, comms[round % 2]));
    use_world(comms[round % 2]);
    OK(ARMCI_Finalize());
    check_ended();
    if (round == 1)
      descriptors = open_descriptors(), maps = mappings(), running = threads();
  }
  /* MPI connects lazily, so a few of each may be its own. */
  CHECK(open_descriptors() - descriptors <= 2);
  CHECK(mappings() - maps <= 12);
  CHECK(threads() <= running);
  MPI_Comm_free(&comms[0]);
  MPI_Comm_free(&comms[1]);
}

CASE_BEFORE_INIT(last_finalize_frees_what_was_leaked) {
  ARMCI_Group group;
  ARMCI_Set_shm_limit(LONG_MAX);
  OK(ARMCI_Init());
  void **bases = global_zeroed(16 * MIB);
  ARMCI_Group_create(1, &me, &group);
  OK(ARMCI_Create_mutexes(1));
  long before = resident_bytes();
  OK(ARMCI_Finalize());
  CHECK(before - resident_bytes() > 12 * MIB);
  OK(ARMCI_Init());
  OK(ARMCI_Create_mutexes(1));
  OK(ARMCI_Destroy_mutexes());
  OK(ARMCI_Finalize());
  free(bases);
}

CASE_BEFORE_MPI(cleanup_is_local_and_repeatable) {
  ARMCI_Cleanup();
  OK(MPI_Init(NULL, NULL));
  learn_ranks();
  OK(ARMCI_Init());
  use_world(MPI_COMM_WORLD);
  for (int round = 0; me == 0 && round < 2; round++)
    ARMCI_Cleanup();
  OK(MPI_Barrier(MPI_COMM_WORLD));
  OK(MPI_Finalize());
}

CASE_BEFORE_MPI(msg_init_starts_mpi_and_msg_finalize_ends_it) {
  int argc = 1, flag;
  char *words[] = {"program", NULL}, **argv = words;
  armci_msg_init(&argc, &argv);
  armci_msg_init(&argc, &argv);
  learn_ranks();
  CHECK_EQ(armci_msg_me(), me);
  CHECK_EQ(armci_msg_nproc(), nproc);
  OK(ARMCI_Init());
  check_routes();
  use_world(MPI_COMM_WORLD);
  OK(ARMCI_Finalize());
  check_ended();
  armci_msg_finalize();
  MPI_Finalized(&flag);
  CHECK(flag);
}

CASE_BEFORE_MPI(mpi_may_end_while_the_library_is_initialised) {
  int before = threads();
  OK(MPI_Init(NULL, NULL));
  learn_ranks();
  int with_mpi = threads();
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  OK(ARMCI_Init());
  check_routes();
  use_world(MPI_COMM_WORLD);
  /* There is the watchdog, and perhaps a helper. UCX has a thread of its own, for events. */
  const char *channel = getenv("GA_RS_CHANNEL");
  int helpers = spans_hosts() && !on_rma_route(), of_ucx = channel && strcmp(channel, "ucx") == 0;
  for (int tries = 0; threads() - with_mpi > 1 + helpers + of_ucx; tries++)
    CHECK(tries < 1000), usleep(1000);
  OK(MPI_Finalize());
  /* A joined thread may stay listed for a moment. */
  for (int tries = 0; threads() > before && tries < 1000; tries++)
    usleep(1000);
  CHECK_EQ(threads(), before);
}

/* The signal is open only while ARMCI starts. If a thread of the library inherits that, it takes
 * the signal, and the process dies. */
CASE_BEFORE_MPI(helper_takes_no_signal_meant_for_the_application) {
  sigset_t set;
  int taken;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
  OK(MPI_Init(NULL, NULL));
  learn_ranks();
  OK(pthread_sigmask(SIG_UNBLOCK, &set, NULL));
  OK(ARMCI_Init());
  check_routes();
  use_world(MPI_COMM_WORLD);
  OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
  OK(kill(getpid(), SIGUSR1));
  usleep(20000);
  OK(sigwait(&set, &taken));
  OK(ARMCI_Finalize());
  OK(MPI_Finalize());
}
