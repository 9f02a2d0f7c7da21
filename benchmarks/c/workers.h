/* The communicator of the ranks that run the benchmark. Include this after armci.h. */
#ifndef WORKERS_H
#define WORKERS_H

/* ComEx keeps a rank of MPI_COMM_WORLD on each host for itself. */
static MPI_Comm working_ranks(void) {
#ifdef FLOOR
  return MPI_COMM_WORLD;
#else
  ARMCI_Group world;
  ARMCI_Group_get_world(&world);
#if defined ARMCI_MPI || defined ARMCI_GA_RS
  return world.comm;
#else
  extern MPI_Comm armci_group_comm(ARMCI_Group * group);
  return armci_group_comm(&world);
#endif
#endif
}

#endif
