/* A program for ComEx that does what its first argument says. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int ARMCI_Init(void), ARMCI_Barrier(void), ARMCI_Finalize(void), armci_notify(void);
extern int (*volatile callback)(void);

int main(int count, char **arguments) {
  const char *action = count > 1 ? arguments[1] : "";
  if (!strcmp(action, "arguments")) {
    for (int number = 0; number < count; number++)
      printf("[%s]", arguments[number]);
    return 7;
  }
  if (!strcmp(action, "signal"))
    return raise(SIGTERM);
  if (!strcmp(action, "child"))
    return system("env | sort; ls /proc/self/fd; grep -c preload /proc/self/maps; true");

  int rank;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  ARMCI_Init();
  if (rank == 1 && !strcmp(action, "notify"))
    armci_notify();
  if (rank == 1 && !strcmp(action, "pointer"))
    callback();
  ARMCI_Barrier();
  ARMCI_Finalize();
  return MPI_Finalize();
}
