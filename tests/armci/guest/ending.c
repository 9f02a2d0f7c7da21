/* The ways in which MPICH's MPI_Finalize goes wrong. */
#define _GNU_SOURCE
#include "guest.h"
#include <sys/syscall.h>
#include <unistd.h>

static void start(void) {
  OK(MPI_Init(NULL, NULL));
  learn_ranks();
  start_library();
  use_every_rank();
}

/* The rank answers the flush of a peer that is already in MPI_Finalize. */
CASE_BEFORE_MPI(one_rank_polls_before_it_ends) {
  start();
  stop_library();
  OK(MPI_Barrier(MPI_COMM_WORLD));
  int found;
  for (double begun = MPI_Wtime(); me == 0 && MPI_Wtime() - begun < 0.2;)
    OK(MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE));
  OK(MPI_Finalize());
}

static int pause_on_rank_zero(MPI_Comm comm, int key, void *value, void *state) {
  (void)comm, (void)key, (void)value, (void)state;
  if (me == 0)
    usleep(400000);
  return MPI_SUCCESS;
}

/* The pause follows the library's own steps in MPI_Finalize, because its attribute is older. */
static void start_mpi_with_a_late_end_on_rank_zero(void) {
  int key;
  OK(MPI_Init(NULL, NULL));
  learn_ranks();
  OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, pause_on_rank_zero, &key, NULL));
  OK(MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL));
}

/* The last rank has sent nothing to rank 0, so it could end without it. */
static void send_one_way_and_end(void) {
  int word = 0;
  if (me == 0)
    OK(MPI_Send(&word, 1, MPI_INT, nproc - 1, 0, MPI_COMM_WORLD));
  if (me == nproc - 1)
    OK(MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  OK(MPI_Finalize());
}

CASE_BEFORE_MPI(a_one_way_sender_is_the_last_to_end) {
  start_mpi_with_a_late_end_on_rank_zero();
  start_library();
  stop_library();
  send_one_way_and_end();
}

CASE_BEFORE_MPI(a_one_way_sender_is_the_last_to_end_and_no_runtime_spans_the_job) {
  start_mpi_with_a_late_end_on_rank_zero();
  send_one_way_and_end();
}

/* The sends overfill the socket, so most are still with the sender when it begins to end. */
CASE_BEFORE_MPI(a_sender_ends_before_its_messages_are_received) {
  enum { MESSAGES = 5000, WORDS = 1000 };
  static int words[WORDS];
  start();
  stop_library();
  words[WORDS - 1] = me;
  if (me == 1)
    usleep(300000);
  for (int message = 0; message < MESSAGES; message++) {
    if (me == 0) {
      MPI_Request request;
      OK(MPI_Isend(words, WORDS, MPI_INT, 1, 0, MPI_COMM_WORLD, &request));
      OK(MPI_Request_free(&request));
    } else {
      OK(MPI_Recv(words, WORDS, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
      CHECK_EQ(words[WORDS - 1], 0);
    }
  }
  OK(MPI_Finalize());
}

static _Atomic bool hold_the_helper, helper_is_inside;

/* MPI calls this with its locks held. */
static int dawdle(void *state, MPI_Status *status) {
  (void)state, (void)status;
  helper_is_inside = true;
  usleep(300000);
  return MPI_SUCCESS;
}

static int do_nothing(void *state) { return (void)state, MPI_SUCCESS; }
static int ignore_cancel(void *state, int complete) { return (void)complete, do_nothing(state); }

static void stay_inside_mpi_if_asked(void) {
  if (hold_the_helper && syscall(SYS_gettid) != getpid()) {
    MPI_Request request;
    hold_the_helper = false;
    OK(PMPI_Grequest_start(dawdle, do_nothing, ignore_cancel, NULL, &request));
    OK(PMPI_Grequest_complete(request));
    OK(PMPI_Wait(&request, MPI_STATUS_IGNORE));
  }
}

int MPI_Testany(int count, MPI_Request *requests, int *index, int *done, MPI_Status *status) {
  stay_inside_mpi_if_asked();
  return PMPI_Testany(count, requests, index, done, status);
}

/* The program makes no shutdown call. */
CASE_BEFORE_MPI(helper_is_inside_mpi_at_the_end) {
  start();
  long **cells = global_zeroed(sizeof(long));
  hold_the_helper = true;
  CHECK_EQ(ARMCI_GetValueLong(cells[next], next), 0);
  hold_the_helper = !helper_is_inside;
  for (int naps = 0; !helper_is_inside && naps < 1000; naps++)
    usleep(1000);
  OK(MPI_Finalize());
}
