/* Groups, the default group, and memory that belongs to a group. */
#include "check.h"

/* The ranks of this rank's parity, highest first. */
static int list_my_half(int *list) {
  int count = 0;
  for (int rank = nproc - 1; rank >= 0; rank--)
    if (rank % 2 == me % 2)
      list[count++] = rank;
  return count;
}

static int rank_in(ARMCI_Group *group) {
  int rank = -7;
  ARMCI_Group_rank(group, &rank);
  return rank;
}

static void check_members(ARMCI_Group group, const int *list, int count) {
  int size, rank, gathered[count];
  ARMCI_Group_size(&group, &size);
  CHECK_EQ(size, count);
  CHECK_EQ(list[rank_in(&group)], me);
  for (int i = 0; i < count; i++)
    CHECK_EQ(ARMCI_Absolute_id(&group, i), list[i]);
  MPI_Comm_rank(group.comm, &rank);
  CHECK_EQ(rank, rank_in(&group));
  MPI_Allgather(&me, 1, MPI_INT, gathered, 1, MPI_INT, group.comm);
  CHECK_BYTES(gathered, list, sizeof gathered);
}

static void check_outsider(ARMCI_Group *group) {
  int size = -7;
  ARMCI_Group_size(group, &size);
  CHECK(group->comm == MPI_COMM_NULL);
  CHECK_EQ(size, 0);
  CHECK_EQ(rank_in(group), -1);
}

/* Allocates on a copy of the group, and passes a value round its ring. */
static long *use_memory_of(ARMCI_Group group) {
  int size, rank = rank_in(&group);
  ARMCI_Group_size(&group, &size);
  long *bases[size];
  int after = (rank + 1) % size, before = (rank + size - 1) % size;
  int target = ARMCI_Absolute_id(&group, after);
  long one = 1, value = me;
  OK(ARMCI_Malloc_group((void **)bases, (1 + rank) * sizeof(long), &group));
  OK(ARMCI_PutValueLong(100, bases[after] + after, target));
  OK(ARMCI_Acc(ARMCI_ACC_LNG, &one, &value, bases[after] + after, sizeof value, target));
  ARMCI_Fence(target);
  armci_msg_group_barrier(&group);
  CHECK_EQ(bases[rank][rank], 100 + ARMCI_Absolute_id(&group, before));
  return bases[rank];
}

CASE(world_is_the_first_default_group) {
  int all[nproc];
  ARMCI_Group group;
  for (int rank = 0; rank < nproc; rank++)
    all[rank] = rank;
  ARMCI_Group_get_world(&group);
  check_members(group, all, nproc);
  ARMCI_Group_get_default(&group);
  check_members(group, all, nproc);
}

CASE(disjoint_groups_are_made_and_allocate_at_once) {
  int list[nproc], count = list_my_half(list);
  ARMCI_Group half;
  ARMCI_Group_create(count, list, &half);
  check_members(half, list, count);
  /* The halves allocate different numbers of times. */
  for (int round = 0; round < 2 + me % 2; round++)
    OK(ARMCI_Free_group(use_memory_of(half), &half));
  ARMCI_Group_free(&half);
}

CASE(outsiders_get_an_empty_group) {
  int last = nproc - 1;
  ARMCI_Group group;
  ARMCI_Group_create(1, &last, &group);
  if (me == last)
    check_members(group, &last, 1);
  else
    check_outsider(&group);
  ARMCI_Group_free(&group);
  ARMCI_Group_create(0, &last, &group);
  check_outsider(&group);
  ARMCI_Group_free(&group);
}

CASE(outsiders_need_not_call_group_create) {
  int list[nproc], count = list_my_half(list);
  ARMCI_Group group;
  if (me % 2 == 1)
    return;
  ARMCI_Group_create(count, list, &group);
  check_members(group, list, count);
  OK(ARMCI_Free_group(use_memory_of(group), &group));
  ARMCI_Group_free(&group);
}

CASE(lists_name_ranks_of_the_default_group_or_the_parent) {
  int list[nproc], count = list_my_half(list), flip[count], flipped[count];
  ARMCI_Group world, half, child, current;
  for (int i = 0; i < count; i++)
    flip[i] = count - 1 - i, flipped[i] = list[count - 1 - i];
  ARMCI_Group_get_world(&world);
  ARMCI_Group_create(count, list, &half);
  ARMCI_Group_create_child(count, flip, &child, &half);
  check_members(child, flipped, count);
  ARMCI_Group_free(&child);

  ARMCI_Group_set_default(&half);
  ARMCI_Group_get_default(&current);
  check_members(current, list, count);
  ARMCI_Group_create(count, flip, &child);
  check_members(child, flipped, count);
  ARMCI_Group_set_default(&world);
  ARMCI_Group_free(&child);
  ARMCI_Group_free(&half);
}

CASE(malloc_spans_the_world_whatever_the_default_group) {
  int list[nproc], count = list_my_half(list);
  ARMCI_Group world, half;
  ARMCI_Group_get_world(&world);
  ARMCI_Group_create(count, list, &half);
  ARMCI_Group_set_default(&half);
  long **bases = global_zeroed(sizeof(long));
  OK(ARMCI_PutValueLong(me + 1, bases[next], next));
  ARMCI_Barrier();
  CHECK_EQ(*bases[me], previous + 1);
  global_free(bases);
  ARMCI_Group_set_default(&world);
  ARMCI_Group_free(&half);
}

CASE(split_and_dup) {
  int list[nproc], count = list_my_half(list);
  ARMCI_Group world, half, copy;
  ARMCI_Group_get_world(&world);
  OK(ARMCIX_Group_split(&world, me % 2, -me, &half));
  check_members(half, list, count);
  OK(ARMCIX_Group_dup(&half, &copy));
  CHECK(copy.comm != half.comm);
  ARMCI_Group_free(&half);
  check_members(copy, list, count);
  OK(ARMCI_Free_group(use_memory_of(copy), &copy));
  ARMCI_Group_free(&copy);
}

CASE(allocation_outlives_its_group) {
  int list[nproc], count = list_my_half(list);
  ARMCI_Group half;
  ARMCI_Group_create(count, list, &half);
  long *bases[count];
  int rank = rank_in(&half), after = (rank + 1) % count;
  void *uneven[count];
  OK(ARMCI_Malloc_group((void **)bases, sizeof(long), &half));
  OK(ARMCI_Malloc_group(uneven, rank == 0 ? 8 : 0, &half));
  ARMCI_Group stale = half;
  ARMCI_Group_free(&half);
  OK(ARMCI_PutValueLong(list[after] + 50, bases[after], list[after]));
  ARMCI_Barrier();
  CHECK_EQ(*bases[rank], me + 50);
  OK(ARMCI_Free_group(uneven[rank], &half));
  OK(ARMCI_Free_group(bases[rank], &stale));
}

/* The first array of each round is freed through the twin of the group that made it. */
CASE(freeing_through_a_twin_group_leaves_the_twins_own_allocation) {
  int list[nproc], count = list_my_half(list);
  for (int round = 0; round < 6; round++) {
    int empty_slices = round / 2, twin_is_freed_first = round % 2;
    ARMCI_Group maker, twin;
    ARMCI_Group_create(count, list, &maker);
    ARMCI_Group_create(count, list, &twin);
    int rank = rank_in(&maker);
    /* No slice is empty, or all but one are, or all of the first array's are. */
    long twin_bytes = empty_slices == 0 || rank == 0 ? 8 : 0;
    long maker_bytes = empty_slices == 2 ? 0 : twin_bytes;
    void *of_maker[count], *of_twin[count];
    OK(ARMCI_Malloc_group(of_maker, maker_bytes, &maker));
    OK(ARMCI_Malloc_group(of_twin, twin_bytes, &twin));
    if (twin_is_freed_first)
      ARMCI_Group_free(&twin);
    OK(ARMCI_Free_group(of_maker[rank], &twin));
    if (!twin_is_freed_first)
      ARMCI_Group_free(&twin);
    OK(ARMCI_Free_group(of_twin[rank], &twin));
    ARMCI_Group_free(&maker);
  }
}

/* A wildcard receive would catch any message that the library sent on this communicator. */
CASE(group_communicator_is_the_applications_own) {
  ARMCI_Group world;
  MPI_Request request;
  int got = -1, arrived;
  ARMCI_Group_get_world(&world);
  MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world.comm, &request);
  OK(ARMCI_Free_group(use_memory_of(world), &world));
  OK(ARMCI_Create_mutexes(1));
  ARMCI_Lock(0, 0);
  ARMCI_Unlock(0, 0);
  OK(ARMCI_Destroy_mutexes());
  MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
  CHECK(!arrived);
  ARMCI_Barrier();
  MPI_Send(&me, 1, MPI_INT, next, 0, world.comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK_EQ(got, previous);
}

/* At full size this would use up MPICH's 2,048 communicators if a round leaked one. */
CASE(endless_group_rounds_leak_nothing) {
  int list[nproc], count = list_my_half(list), descriptors = 0, maps = 0;
  for (long round = 0; round < 4 + effort(60, 5000); round++) {
    ARMCI_Group half;
    ARMCI_Group_create(count, list, &half);
    OK(ARMCI_Free_group(use_memory_of(half), &half));
    ARMCI_Group_free(&half);
    if (round == 3)
      descriptors = open_descriptors(), maps = mappings();
  }
  CHECK(open_descriptors() - descriptors < 10);
  CHECK(mappings() - maps < 30);
}
