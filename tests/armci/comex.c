/* A program for ComEx's binary interface. It declares what it calls, with that interface's layouts. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

typedef int Handle, Group;
typedef struct {
  void **sources, **destinations;
  int length, bytes;
} Vector;
enum { ACC_DOUBLE = 38, ACC_LONG = 42, SWAP_LONG = 11, FETCH_AND_ADD_LONG = 13 };
enum { SCOPE_ALL = 333, SCOPE_NODE = 337, TYPE_LONG = -101, RANKS = 3 };

int ARMCI_Init(void), ARMCI_Malloc(void **, long), ARMCI_Free(void *), ARMCI_Wait(Handle *);
int ARMCI_Acc(int, void *, void *, void *, int, int), ARMCI_PutV(Vector *, int, int);
int ARMCI_NbGet(void *, void *, int, int, Handle *), ARMCI_Rmw(int, void *, void *, int, int);
int ARMCI_Group_rank(Group *, int *), ARMCI_Absolute_id(Group *, int);
void ARMCI_Barrier(void), ARMCI_Finalize(void), ARMCI_Group_create(int, int *, Group *);
void ARMCI_Group_get_world(Group *), ARMCI_Group_free(Group *);
void armci_msg_gop_scope(int, void *, int, char *, int);
void armci_msg_group_bcast_scope(int, void *, int, int, Group *);
void armci_msg_snd(int, void *, int, int), armci_msg_rcv(int, void *, int, int *, int);
int armci_domain_glob_proc_id(int, int, int), armci_domain_my_id(int);
MPI_Comm armci_group_comm(Group *);

#define CHECK(condition) ((condition) ? 0 : (printf("not true: %s\n", #condition), exit(1), 0))

typedef struct {
  double sum;
  long total, counter, slots[3];
} Cells;

int main(void) {
  int me, size;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  CHECK(ARMCI_Init() == 0);

  /* A group or a handle that took more than an int would overwrite its neighbour. */
  Group world[2] = {7, 7}, pair[2] = {7, 7};
  ARMCI_Group_get_world(world);
  MPI_Comm_size(armci_group_comm(world), &size);
  CHECK(world[0] == 0 && world[1] == 7 && size == RANKS);
  ARMCI_Group_create(2, (int[]){2, 0}, pair);
  if (me != 1) {
    int member;
    ARMCI_Group_rank(pair, &member);
    MPI_Comm_size(armci_group_comm(pair), &size);
    CHECK(member == (me == 0) && size == 2 && pair[1] == 7);
  }
  CHECK(ARMCI_Absolute_id(pair, 0) == 2 && ARMCI_Absolute_id(pair, 1) == 0);
  ARMCI_Group_free(pair);

  static char sent[1 << 20] = {42}, received[sizeof sent];
  armci_msg_snd(5, sent, sizeof sent, me);
  armci_msg_rcv(5, received, sizeof sent, &size, me);
  CHECK(received[0] == 42 && size == sizeof sent);
  int first_here = me;
  armci_msg_group_bcast_scope(SCOPE_NODE, &first_here, sizeof(int), 0, world);
  CHECK(first_here == armci_domain_glob_proc_id(0, armci_domain_my_id(0), 0));

  Cells *cells[RANKS];
  CHECK(ARMCI_Malloc((void **)cells, sizeof(Cells)) == 0);
  *cells[me] = (Cells){0};
  ARMCI_Barrier();
  int next = (me + 1) % RANKS;
  long ticket, values[3] = {10 + me, 20 + me, 30 + me};
  ARMCI_Acc(ACC_DOUBLE, &(double){2}, &(double){0.25}, &cells[next]->sum, sizeof(double), next);
  ARMCI_Acc(ACC_LONG, &(long){3}, &(long){1L << 40}, &cells[next]->total, sizeof(long), next);
  ARMCI_Rmw(FETCH_AND_ADD_LONG, &ticket, &cells[0]->counter, 1, 0);
  long *slots = cells[next]->slots;
  void *from[] = {values, values + 1, values + 2}, *to[] = {slots + 2, slots + 1, slots};
  ARMCI_PutV(&(Vector){from, to, 3, sizeof(long)}, 1, next);
  ARMCI_Barrier();

  Cells got;
  Handle handle[2] = {-12345, 7};
  ARMCI_NbGet(cells[next], &got, sizeof got, next, handle);
  ARMCI_Wait(handle);
  CHECK(handle[1] == 7 && got.sum == 0.5 && got.total == 3L << 40);
  CHECK(got.slots[0] == 30 + me && got.slots[1] == 20 + me && got.slots[2] == 10 + me);
  armci_msg_gop_scope(SCOPE_ALL, &ticket, 1, "+", TYPE_LONG);
  CHECK(ticket == 0 + 1 + 2);
  if (me == 1) {
    long swapped = -1;
    ARMCI_Rmw(SWAP_LONG, &swapped, &cells[0]->counter, 0, 0);
    CHECK(swapped == RANKS);
  }

  ARMCI_Free(cells[me]);
  ARMCI_Finalize();
  return MPI_Finalize();
}
