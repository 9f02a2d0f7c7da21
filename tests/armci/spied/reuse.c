/* Transfers on memory whose pages have been freed and taken again, under the mock registration
 * cache. The placement is ABB. */
#include "spy.h"

enum { FAR, LEADER, FOLLOWER };
enum { BYTES = 16 * MIB, CHUNK = 512 * KIB, TAIL = BYTES - 2 * CHUNK };

static char buffer[CHUNK];

static void check_filled(const char *bytes, int value) {
  CHECK_EQ(bytes[0], value);
  CHECK_BYTES(bytes, bytes + 1, CHUNK - 1);
}

/* The owners' memory holds `fill`. Each transfer uses a chunk near its end, which is freed first. */
typedef void Transfer(char **bases, int fill);

static void rounds(Transfer *transfer, int count, int *members) {
  ARMCI_Group group;
  ARMCI_Set_shm_limit(MIB);
  ARMCI_Group_create(count, members, &group);
  bool member = count == nproc || me != LEADER;
  registrations = 0;
  for (int fill = 1; fill <= 3; fill++) {
    char *slices[3], *bases[3] = {0};
    if (member) {
      OK(ARMCI_Malloc_group((void **)slices, BYTES, &group));
      for (int i = 0; i < count; i++)
        bases[members[i]] = slices[i] + TAIL;
      memset(bases[me] - TAIL, fill, BYTES);
    }
    ARMCI_Barrier();
    if (member)
      transfer(bases, fill);
    ARMCI_Barrier();
    if (member)
      OK(ARMCI_Free_group(bases[me] - TAIL, &group));
  }
  if (member)
    ARMCI_Group_free(&group);
  /* A library that copied these transfers would be safe, but slow. */
  long in_place = registrations;
  OK(MPI_Allreduce(MPI_IN_PLACE, &in_place, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD));
  CHECK(in_place >= 3);
}

static void get(char **bases, int fill) {
  if (me == FAR) {
    OK(ARMCI_Get(bases[FOLLOWER], buffer, CHUNK, FOLLOWER));
    check_filled(buffer, fill);
  }
}

static void put(char **bases, int fill) {
  if (me == FAR) {
    memset(buffer, fill + 10, CHUNK);
    OK(ARMCI_Put(buffer, bases[FOLLOWER], CHUNK, FOLLOWER));
    ARMCI_Fence(FOLLOWER);
    OK(MPI_Send(NULL, 0, MPI_BYTE, FOLLOWER, 0, MPI_COMM_WORLD));
  } else if (me == FOLLOWER) {
    OK(MPI_Recv(NULL, 0, MPI_BYTE, FAR, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    check_filled(bases[me], fill + 10);
  }
}

/* Each rank of the second host sends from the other's memory, and then gets into it. */
static void through_a_peers_memory(char **bases, int fill) {
  if (me == FAR)
    return;
  char *source = bases[LEADER + FOLLOWER - me], *landing = source + CHUNK;
  char *remote = bases[FAR] + (me - LEADER) * CHUNK;
  memset(source, fill + 10 * me, CHUNK);
  OK(ARMCI_Put(source, remote, CHUNK, FAR));
  OK(ARMCI_Get(remote, landing, CHUNK, FAR));
  check_filled(landing, fill + 10 * me);
}

static int all[] = {FAR, LEADER, FOLLOWER}, without_leader[] = {FAR, FOLLOWER};

CASE(get_from_reused_memory) { rounds(get, 3, all); }
CASE(put_to_reused_memory) { rounds(put, 3, all); }
CASE(get_from_reused_memory_of_a_group_without_the_leader) { rounds(get, 2, without_leader); }
CASE(local_buffer_in_a_peers_reused_memory) { rounds(through_a_peers_memory, 3, all); }
