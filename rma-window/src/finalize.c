/* MPICH turns its locks off as MPI_Finalize begins, before any callback of the standard runs. A thread
 * that is inside MPI then leaves a mutex locked, and MPICH aborts. Only a wrapper runs early enough. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>

/* Rust refers to this, which brings the wrapper into a static link. */
const char rma_window_finalize_anchor = 0;

void rma_window_finalize_begins(void);

#ifndef OPEN_MPI
/* The wrapper is weak, so that a profiler can be linked in its place. If a profiler is preloaded, the
 * wrapper calls the profiler's MPI_Finalize. */
__attribute__((weak)) int MPI_Finalize(void) {
  int (*next)(void) = (int (*)(void))dlsym(RTLD_NEXT, "MPI_Finalize");
  rma_window_finalize_begins();
  return next ? next() : PMPI_Finalize();
}
#endif
