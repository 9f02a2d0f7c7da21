/* Stands between the library and MPI. */
#include "spy.h"
#include <sys/syscall.h>
#include <unistd.h>

_Atomic long sends, rma_transfers, flushes, calls_from_other_threads, windows_refused;
_Atomic bool refuse_windows;

void start_library(void) { OK(ARMCI_Init()); }
void stop_library(void) { OK(ARMCI_Finalize()); }

static void uses(const void *buffer, int count, MPI_Datatype type) {
  int size;
  PMPI_Type_size(type, &size);
  register_buffer(buffer, (size_t)count * size);
}

/* Defines an MPI function that does `note`, and then passes its arguments on. */
#define SPY(name, note, parameters, arguments)                                                     \
  int MPI_##name parameters {                                                                      \
    calls_from_other_threads += syscall(SYS_gettid) != getpid();                                   \
    note;                                                                                          \
    return PMPI_##name arguments;                                                                  \
  }

#define LOCAL void *buffer, int count, MPI_Datatype type
#define PEER int rank, int tag, MPI_Comm comm
#define REMOTE int rank, MPI_Aint offset, int remote_count, MPI_Datatype remote_type
#define SIDES buffer, count, type, rank, offset, remote_count, remote_type
#define USED uses(buffer, count, type)

SPY(Isend, sends++; USED, (const LOCAL, PEER, MPI_Request *request),
    (buffer, count, type, rank, tag, comm, request))
SPY(Irecv, USED, (LOCAL, PEER, MPI_Request *request),
    (buffer, count, type, rank, tag, comm, request))
SPY(Imrecv, USED, (LOCAL, MPI_Message *message, MPI_Request *request),
    (buffer, count, type, message, request))

SPY(Put, rma_transfers++; USED, (const LOCAL, REMOTE, MPI_Win window), (SIDES, window))
SPY(Get, rma_transfers++; USED, (LOCAL, REMOTE, MPI_Win window), (SIDES, window))
SPY(Accumulate, rma_transfers++; USED, (const LOCAL, REMOTE, MPI_Op op, MPI_Win window),
    (SIDES, op, window))
SPY(Rput, rma_transfers++; USED, (const LOCAL, REMOTE, MPI_Win window, MPI_Request *request),
    (SIDES, window, request))
SPY(Rget, rma_transfers++; USED, (LOCAL, REMOTE, MPI_Win window, MPI_Request *request),
    (SIDES, window, request))

SPY(Win_flush, flushes++, (int rank, MPI_Win window), (rank, window))
SPY(Win_flush_local, flushes++, (int rank, MPI_Win window), (rank, window))
SPY(Win_flush_all, flushes++, (MPI_Win window), (window))
SPY(Win_flush_local_all, flushes++, (MPI_Win window), (window))

SPY(Win_sync, , (MPI_Win window), (window))
SPY(Test, , (MPI_Request *request, int *done, MPI_Status *status), (request, done, status))
SPY(Iprobe, , (PEER, int *found, MPI_Status *status), (rank, tag, comm, found, status))
SPY(Improbe, , (PEER, int *found, MPI_Message *message, MPI_Status *status),
    (rank, tag, comm, found, message, status))

#define MAY_REFUSE if (refuse_windows && ++windows_refused) return MPI_ERR_NO_MEM

SPY(Win_create, MAY_REFUSE,
    (void *base, MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm, MPI_Win *window),
    (base, bytes, unit, info, comm, window))
SPY(Win_attach, MAY_REFUSE, (MPI_Win window, void *base, MPI_Aint bytes), (window, base, bytes))
