/* mpi-run preloads this under MPICH, to get around two habits of MPICH over UCX that have nothing
 * to do with the program under test. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>

/* MPICH polls without ever yielding, so with fewer free cores than ranks each message costs a whole
 * time slice. With MPI_RUN_YIELD=1, polls that keep finding nothing yield. */
unsigned ucp_worker_progress(void *worker) {
  static unsigned (*_Atomic progress)(void *);
  static _Atomic int yields;
  static _Thread_local unsigned idle;
  if (!progress) {
    const char *setting = getenv("MPI_RUN_YIELD");
    yields = setting && *setting == '1';
    progress = (unsigned (*)(void *))dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_worker_progress");
  }
  unsigned events = progress(worker);
  if (events)
    idle = 0;
  else if (yields && ++idle % 8 == 0)
    sched_yield();
  return events;
}

/* MPICH 4.0's MPI_Finalize closes each endpoint here, and then stops polling. Over TCP, closing
 * waits for the peer's answer. So a rank hangs if its last MPI call answered a faster peer, which
 * can happen in any program. This skips the closing: the endpoints end with their worker. */
void *ucp_disconnect_nb(void *endpoint) {
  (void)endpoint;
  return NULL;
}
