/* A program written for release 0.1.0. It is compiled with that release's headers. */
#include <armci.h>
#include <armcix.h>
#include <message.h>
#include <stdio.h>

#define CHECK(condition) ((condition) ? (void)0 : ARMCI_Error("not true: " #condition, __LINE__))

enum { SIDE = 8, ROW = SIDE * sizeof(double) };

static int me, ranks, next;

static void transfers(double *remote) {
  double ones[SIDE * SIDE], got[SIDE * SIDE], two = 2;
  int counts[] = {2 * sizeof(double), 2}, stride[] = {ROW};
  armci_hdl_t handle;
  for (int i = 0; i < SIDE * SIDE; i++)
    ones[i] = 1;
  CHECK(ARMCI_Put(ones, remote, sizeof ones, next) == 0);
  CHECK(ARMCI_Acc(ARMCI_ACC_DBL, &two, ones, remote, ROW, next) == 0);
  ARMCI_INIT_HANDLE(&handle);
  CHECK(ARMCI_NbAccS(ARMCI_ACC_DBL, &two, ones, stride, remote, stride, counts, 1, next, &handle) == 0);
  CHECK(ARMCI_Wait(&handle) == 0);
  void *from[] = {&two, &two}, *to[] = {remote + 20, remote + 40};
  armci_giov_t vector = {from, to, sizeof two, 2};
  CHECK(ARMCI_PutV(&vector, 1, next) == 0);
  CHECK(ARMCI_PutValueDouble(0.5, remote + 63, next) == 0);
  ARMCI_Fence(next);
  ARMCI_INIT_HANDLE(&handle);
  CHECK(ARMCI_NbGet(remote, got, sizeof got, next, &handle) == 0);
  while (ARMCI_Test(&handle) != 0)
    ARMCIX_Progress();
  CHECK(got[0] == 5 && got[2] == 3 && got[SIDE] == 3 && got[SIDE + 2] == 1);
  CHECK(got[20] == 2 && got[40] == 2 && got[63] == 0.5);
}

static void counters(void) {
  long *cells[ranks], ticket;
  CHECK(ARMCI_Malloc((void **)cells, 2 * sizeof(long)) == 0);
  cells[me][0] = cells[me][1] = 0;
  CHECK(ARMCI_Create_mutexes(1) == 0);
  ARMCI_Barrier();
  CHECK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &ticket, cells[0], 1, 0) == 0);
  ARMCI_Lock(0, 0);
  CHECK(ARMCI_PutValueLong(ARMCI_GetValueLong(cells[0] + 1, 0) + 10, cells[0] + 1, 0) == 0);
  ARMCI_AllFence();
  ARMCI_Unlock(0, 0);
  armci_msg_lgop(&ticket, 1, "+");
  armci_msg_barrier();
  CHECK(ticket == ranks * (ranks - 1) / 2 && ARMCI_GetValueLong(cells[0] + 1, 0) == 10 * ranks);
  CHECK(ARMCI_Destroy_mutexes() == 0);
  CHECK(ARMCI_Free(cells[me]) == 0);
}

static void groups(void) {
  ARMCI_Group world, half;
  int rank, size, word = me + 5;
  void *bases[ranks];
  ARMCI_Group_get_world(&world);
  CHECK(ARMCIX_Group_split(&world, me % 2, me, &half) == 0);
  ARMCI_Group_rank(&half, &rank);
  ARMCI_Group_size(&half, &size);
  CHECK(rank == me / 2 && size == (ranks + 1 - me % 2) / 2 && ARMCI_Absolute_id(&half, rank) == me);
  MPI_Comm_size(half.comm, &rank);
  CHECK(rank == size);
  CHECK(ARMCI_Malloc_group(bases, 8, &half) == 0);
  armcix_mutex_hdl_t mutexes = ARMCIX_Create_mutexes_hdl(1, &half);
  CHECK(ARMCIX_Trylock_hdl(mutexes, 0, me) == 0);
  ARMCIX_Unlock_hdl(mutexes, 0, me);
  CHECK(ARMCIX_Destroy_mutexes_hdl(mutexes) == 0);
  CHECK(ARMCI_Free_group(bases[me / 2], &half) == 0);
  ARMCI_Group_free(&half);
  armci_msg_bcast(&word, sizeof word, 0);
  CHECK(word == 5);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  CHECK(ARMCI_Init() == 0);
  me = armci_msg_me(), ranks = armci_msg_nproc(), next = (me + 1) % ranks;
  double *matrix[ranks];
  CHECK(ARMCI_Malloc((void **)matrix, SIDE * ROW) == 0);
  transfers(matrix[next]);
  counters();
  groups();
  if (me == 0)
    printf("right, by the %s route\n", ARMCIX_Route(ranks - 1));
  CHECK(ARMCI_Free(matrix[me]) == 0);
  CHECK(ARMCI_Finalize() == 0);
  return MPI_Finalize();
}
