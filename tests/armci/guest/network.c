/* Faults of the machine and its network, at the start and afterwards. All traffic stays on this machine. */
#define _GNU_SOURCE
#include "guest.h"
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static int calls_until_pause, probes_until_pause;

static void count_down(int *until_pause) {
  if (*until_pause > 0 && --*until_pause == 0)
    usleep(2500000);
}

static void count_call(void) { count_down(&calls_until_pause); }

/* The library makes these calls while another rank waits for this one's answer. */
int MPI_Improbe(int source, int tag, MPI_Comm comm, int *found, MPI_Message *message, MPI_Status *status) {
  count_down(&probes_until_pause);
  return PMPI_Improbe(source, tag, comm, found, message, status);
}

int MPI_Allgatherv(const void *mine, int count, MPI_Datatype type, void *all, const int *counts,
                   const int *starts, MPI_Datatype all_type, MPI_Comm comm) {
  int code = PMPI_Allgatherv(mine, count, type, all, counts, starts, all_type, comm);
  count_call();
  return code;
}

int MPI_Iallreduce(const void *mine, void *all, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                   MPI_Request *request) {
  count_call();
  return PMPI_Iallreduce(mine, all, count, type, op, comm, request);
}

CASE_BEFORE_INIT(rank_pauses_during_the_start) {
  calls_until_pause = me == nproc - 1 ? atoi(getenv("PAUSE_AT")) : 0;
  /* A start that also tries the MPI channel pauses there too. */
  probes_until_pause = me == nproc - 1 ? 2 : 0;
  start_library();
  probes_until_pause = 0;
  CHECK_EQ(calls_until_pause, 0);
  use_every_rank();
  stop_library();
}

/* While it has a port, every new TCP connection goes to this listener, which takes none. */
static struct sockaddr_in black_hole;
/* The sockets that were connected or accepted while `is_recording`. */
static _Atomic bool is_recording, recorded[1024];

int connect(int socket, __CONST_SOCKADDR_ARG to, socklen_t length) {
  const struct sockaddr *address = to.__sockaddr__;
  bool is_tcp = address->sa_family == AF_INET;
  if (is_tcp && is_recording && socket < LENGTH(recorded))
    recorded[socket] = true;
  if (is_tcp && black_hole.sin_port)
    address = (struct sockaddr *)&black_hole, length = sizeof black_hole;
  return syscall(SYS_connect, socket, address, length);
}

int accept(int listener, __SOCKADDR_ARG from, socklen_t *length) {
  int socket = syscall(SYS_accept4, listener, from.__sockaddr__, length, 0);
  if (socket >= 0 && is_recording && socket < LENGTH(recorded))
    recorded[socket] = true;
  return socket;
}

/* Linux drops a connection's first packet while its listener's queue is full, as a firewall would. */
CASE_BEFORE_INIT(connections_are_dropped) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
  socklen_t length = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  OK(bind(listener, &address, length) || listen(listener, 0) || getsockname(listener, &address, &length));
  OK(connect(socket(AF_INET, SOCK_STREAM, 0), &address, length));
  /* MPI makes its own connections first. */
  MPI_Barrier(MPI_COMM_WORLD);
  black_hole = address;
  start_library();
  use_every_rank();
  stop_library();
  black_hole.sin_port = 0;
}

static void fetch_until_the_job_ends(void (*fault)(void)) {
  long **cells = global_zeroed(sizeof(long)), old;
  for (long round = 0; me == 0; round++) {
    if (round == 100)
      fault();
    OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, cells[1], 1, 1));
    CHECK(round < 1000);
  }
  pause();
}

static void break_connections(void) {
  for (int socket = 0; socket < LENGTH(recorded); socket++)
    if (recorded[socket])
      shutdown(socket, SHUT_RDWR);
}

CASE_BEFORE_INIT(connection_breaks) {
  MPI_Barrier(MPI_COMM_WORLD);
  is_recording = true;
  start_library();
  fetch_until_the_job_ends(break_connections);
}

/* `card` is the interface under the emulated machine's verbs device. */
static void take_the_link_down(void) {
  CHECK(getenv("RDMA_GUEST"));
  OK(system("ip link set card down"));
}

CASE(card_loses_its_link) { fetch_until_the_job_ends(take_the_link_down); }

/* The program has many files open, and its limit leaves room for MPI's connections and few more. */
CASE_BEFORE_INIT(descriptors_are_short) {
  struct rlimit limit;
  int values[64] = {0}, others[64];
  OK(MPI_Alltoall(values, 1, MPI_INT, others, 1, MPI_INT, MPI_COMM_WORLD));
  for (int i = 0; i < 200; i++)
    CHECK(open("/dev/null", O_RDONLY) >= 0);
  OK(getrlimit(RLIMIT_NOFILE, &limit));
  limit.rlim_cur = open_descriptors() + 16;
  if (getenv("HARD_LIMIT"))
    limit.rlim_max = limit.rlim_cur;
  OK(setrlimit(RLIMIT_NOFILE, &limit));
  start_library();
  use_every_rank();
  stop_library();
}
