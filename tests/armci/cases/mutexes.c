/* The world's mutexes, and ARMCIX's sets of mutexes. */
#include "check.h"

/* A read and a write with no fence, which count right only under a mutex that completes writes. */
static void increment(long *cell, int owner) {
  OK(ARMCI_PutValueLong(ARMCI_GetValueLong(cell, owner) + 1, cell, owner));
}

CASE(mutex_excludes_and_unlock_completes_writes) {
  long **bases = global_zeroed(sizeof(long)), rounds = effort(300, 30000);
  int owner = nproc - 1;
  OK(ARMCI_Create_mutexes(1));
  for (long round = 0; round < rounds; round++) {
    ARMCI_Lock(0, 0);
    increment(bases[owner], owner);
    ARMCI_Unlock(0, 0);
  }
  /* With no barrier first. */
  OK(ARMCI_Destroy_mutexes());
  ARMCI_Barrier();
  CHECK_EQ(*bases[me], me == owner ? rounds * nproc : 0);
  global_free(bases);
}

/* The read and the write are on either side of the inner unlock, which must not release the mutex. */
CASE(holder_locks_a_mutex_again) {
  long **bases = global_zeroed(sizeof(long)), rounds = effort(300, 30000);
  OK(ARMCI_Create_mutexes(1));
  for (long round = 0; round < rounds; round++) {
    for (int depth = 0; depth < 3; depth++)
      ARMCI_Lock(0, nproc - 1);
    long count = ARMCI_GetValueLong(bases[0], 0);
    ARMCI_Unlock(0, nproc - 1);
    ARMCI_Unlock(0, nproc - 1);
    OK(ARMCI_PutValueLong(count + 1, bases[0], 0));
    ARMCI_Unlock(0, nproc - 1);
  }
  OK(ARMCI_Destroy_mutexes());
  ARMCI_Barrier();
  CHECK_EQ(*bases[me], me == 0 ? rounds * nproc : 0);
  global_free(bases);
}

static int mutexes_of(int rank) { return (rank + 2) % 3; }

CASE(mutex_counts_differ_and_may_be_zero) {
  long **bases = global_zeroed(2 * sizeof(long));
  for (int round = 1; round <= 2; round++) {
    OK(ARMCI_Create_mutexes(mutexes_of(me)));
    for (int owner = 0; owner < nproc; owner++) {
      /* Holding them all at once shows that they are distinct. */
      for (int mutex = 0; mutex < mutexes_of(owner); mutex++)
        ARMCI_Lock(mutex, owner);
      for (int mutex = 0; mutex < mutexes_of(owner); mutex++) {
        increment(bases[owner] + mutex, owner);
        ARMCI_Unlock(mutex, owner);
      }
    }
    ARMCI_Barrier();
    for (int mutex = 0; mutex < 2; mutex++)
      CHECK_EQ(bases[me][mutex], mutex < mutexes_of(me) ? round * nproc : 0);
    OK(ARMCI_Destroy_mutexes());
  }
  global_free(bases);
}

CASE(mutex_sets_are_independent_and_name_world_ranks) {
  long **bases = global_zeroed(sizeof(long));
  ARMCI_Group world, half;
  ARMCI_Group_get_world(&world);
  OK(ARMCIX_Group_split(&world, me % 2, -me, &half));
  int owner = ARMCI_Absolute_id(&half, 0), members;
  ARMCI_Group_size(&half, &members);
  armcix_mutex_hdl_t outer = ARMCIX_Create_mutexes_hdl(2, &half);
  armcix_mutex_hdl_t inner = ARMCIX_Create_mutexes_hdl(2, &half);
  for (int round = 0; round < 10; round++) {
    ARMCIX_Lock_hdl(outer, 1, owner);
    ARMCIX_Lock_hdl(inner, 1, owner);
    increment(bases[owner], owner);
    ARMCIX_Unlock_hdl(inner, 1, owner);
    ARMCIX_Unlock_hdl(outer, 1, owner);
  }
  OK(ARMCIX_Destroy_mutexes_hdl(outer));
  OK(ARMCIX_Destroy_mutexes_hdl(inner));
  ARMCI_Group_free(&half);
  ARMCI_Barrier();
  CHECK_EQ(*bases[me], me == owner ? 10 * members : 0);
  global_free(bases);
}

CASE(trylock_fails_while_the_mutex_is_held) {
  ARMCI_Group world;
  ARMCI_Group_get_world(&world);
  armcix_mutex_hdl_t set = ARMCIX_Create_mutexes_hdl(1, &world);
  for (int holder = 0; holder < nproc; holder++) {
    if (me == holder)
      OK(ARMCIX_Trylock_hdl(set, 0, 0));
    ARMCI_Barrier();
    if (me != holder)
      CHECK(ARMCIX_Trylock_hdl(set, 0, 0) != 0);
    ARMCI_Barrier();
    if (me == holder)
      ARMCIX_Unlock_hdl(set, 0, 0);
    ARMCI_Barrier();
  }
  OK(ARMCIX_Destroy_mutexes_hdl(set));
}

CASE(trylock_and_lock_exclude_each_other) {
  long **bases = global_zeroed(sizeof(long)), rounds = effort(200, 20000), taken = 0;
  ARMCI_Group world;
  ARMCI_Group_get_world(&world);
  armcix_mutex_hdl_t set = ARMCIX_Create_mutexes_hdl(1, &world);
  for (long round = 0; round < rounds; round++) {
    if (below(2))
      ARMCIX_Lock_hdl(set, 0, nproc - 1);
    else if (ARMCIX_Trylock_hdl(set, 0, nproc - 1) != 0)
      continue;
    increment(bases[0], 0);
    taken++;
    ARMCIX_Unlock_hdl(set, 0, nproc - 1);
  }
  OK(ARMCIX_Destroy_mutexes_hdl(set));
  armci_msg_lgop(&taken, 1, "+");
  CHECK_EQ(ARMCI_GetValueLong(bases[0], 0), taken);
  global_free(bases);
}
