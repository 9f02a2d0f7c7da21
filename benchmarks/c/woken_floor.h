/* The floor of the task loop: its calls over loopback TCP, with no checks. Each rank has a thread
 * asleep in recv, and a client spins for its reply. MPI only connects the two ranks, and is their
 * barrier. */
#ifndef WOKEN_FLOOR_H
#define WOKEN_FLOOR_H

#include "timing.h"
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { ARMCI_ACC_DBL, ARMCI_FETCH_AND_ADD_LONG, MOST_DOUBLES = 512 };

typedef struct {
  enum { FETCH_ADD, READ, ADD, STOP } kind;
  int bytes;
  void *address;
  double data[MOST_DOUBLES];
} Request;

static int client, server;
static pthread_t server_thread;

static void send_all(int connection, const void *from, size_t bytes) {
  CHECK(send(connection, from, bytes, 0) == (ssize_t)bytes);
}

static void receive_all(int connection, void *into, size_t bytes, int flags) {
  for (size_t have = 0; have < bytes;) {
    ssize_t got = recv(connection, (char *)into + have, bytes - have, flags);
    CHECK(got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR)));
    have += got > 0 ? got : 0;
  }
}

/* From Linux 6.12, a thread with a short time slice runs as soon as it is woken. Older kernels
 * ignore the request. */
static void ask_for_a_short_slice(void) {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice, priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes = {.size = sizeof attributes, .runtime_ns = 100000};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *serve(void *unused) {
  ask_for_a_short_slice();
  for (Request request;;) {
    receive_all(server, &request, offsetof(Request, data), 0);
    switch (request.kind) {
    case FETCH_ADD:
      send_all(server, &(long){atomic_fetch_add((atomic_long *)request.address, 1)}, sizeof(long));
      break;
    case READ:
      send_all(server, request.address, request.bytes);
      break;
    case ADD:
      receive_all(server, request.data, request.bytes, 0);
      for (int i = 0; i < request.bytes / 8; i++)
        ((double *)request.address)[i] += request.data[i];
      break;
    case STOP:
      return NULL;
    }
  }
}

static void ask(int kind, void *address, int bytes, void *reply) {
  Request request;
  request.kind = kind, request.bytes = bytes, request.address = address;
  send_all(client, &request, offsetof(Request, data));
  receive_all(client, reply, bytes, MSG_DONTWAIT);
}

static void ARMCI_Init(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  struct sockaddr *generic = (struct sockaddr *)&address;
  socklen_t length = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  CHECK(bind(listener, generic, length) == 0 && listen(listener, 1) == 0);
  CHECK(getsockname(listener, generic, &length) == 0);
  MPI_Sendrecv_replace(&address, length, MPI_BYTE, 1 - me, 0, 1 - me, 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  client = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(connect(client, generic, length) == 0 && (server = accept(listener, NULL, NULL)) >= 0);
  close(listener);
  CHECK(setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
  CHECK(setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
  CHECK(pthread_create(&server_thread, NULL, serve, NULL) == 0);
}

static void ARMCI_Finalize(void) {
  ask(STOP, NULL, 0, NULL);
  pthread_join(server_thread, NULL);
}

static int ARMCI_Malloc(void **bases, long bytes) {
  void *own = allocate(bytes);
  return MPI_Allgather(&own, sizeof own, MPI_BYTE, bases, sizeof own, MPI_BYTE, MPI_COMM_WORLD);
}

/* The step is 1. */
static void ARMCI_Rmw(int op, long *old, void *cell, int step, int proc) {
  if (proc == me)
    *old = atomic_fetch_add((atomic_long *)cell, 1);
  else
    ask(FETCH_ADD, cell, sizeof *old, old);
}

static void ARMCI_Get(void *from, void *to, int bytes, int proc) { ask(READ, from, bytes, to); }

static void ARMCI_Acc(int type, double *scale, double *from, void *to, int bytes, int proc) {
  Request request;
  request.kind = ADD, request.bytes = bytes, request.address = to;
  for (int i = 0; i < bytes / 8; i++)
    request.data[i] = *scale * from[i];
  send_all(client, &request, offsetof(Request, data) + bytes);
}

/* Requests are served in order, so one more round trip completes the accumulates. */
static void ARMCI_Barrier(void) {
  static long rounds, *theirs;
  long *mine = &rounds, old;
  if (!theirs)
    MPI_Sendrecv(&mine, sizeof mine, MPI_BYTE, 1 - me, 0, &theirs, sizeof theirs, MPI_BYTE, 1 - me,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  ask(FETCH_ADD, theirs, sizeof old, &old);
  MPI_Barrier(MPI_COMM_WORLD);
}

#define ARMCI_Free(base) (ARMCI_Barrier(), free(base))

#pragma GCC diagnostic pop

#endif
