/* A user's first program: each rank puts its number to the next. */
#include <armci.h>
#include <armcix.h>
#include <stdio.h>

#ifndef ARMCI_GA_RS
#error "this is the header of another ARMCI"
#endif

int main(int argc, char **argv) {
  int me, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  ARMCI_Init();
  void *cells[size];
  ARMCI_Malloc(cells, sizeof me);
  ARMCI_Put(&me, cells[(me + 1) % size], sizeof me, (me + 1) % size);
  ARMCI_Barrier();
  /* No other ARMCI has ARMCIX_Route. */
  printf("rank %d got %d by route %s\n", me, *(int *)cells[me], ARMCIX_Route(me));
  ARMCI_Free(cells[me]);
  ARMCI_Finalize();
  return MPI_Finalize();
}
