/* Messages, broadcasts and the exchange of addresses. */
#include "model.h"
#include <unistd.h>

static char buffer[300 * KIB];

/* Before a broadcast of `bytes`, and after it. */
static void offer(int bytes) { fill_pattern(buffer, bytes, me), buffer[bytes] = me; }
static void expect(int bytes, int root) {
  check_pattern(buffer, bytes, root);
  CHECK_EQ(buffer[bytes], me);
}

static ARMCI_Group my_half_reversed(void) {
  ARMCI_Group world, half;
  ARMCI_Group_get_world(&world);
  OK(ARMCIX_Group_split(&world, me % 2, -me, &half));
  return half;
}

CASE(rank_size_and_timer) {
  CHECK_EQ(armci_msg_me(), me);
  CHECK_EQ(armci_msg_nproc(), nproc);
  double start = armci_timer();
  usleep(2000);
  CHECK(armci_timer() - start >= 0.001);
}

CASE(send_and_receive) {
  NEEDS(nproc >= 2);
  for (int bytes = 0; bytes < (int)sizeof buffer; bytes = 60 * bytes + 1) {
    int length = -1;
    if (me == 0) {
      offer(bytes);
      armci_msg_snd(7, buffer, bytes, next);
    }
    armci_msg_rcv(7, buffer, sizeof buffer, &length, previous);
    CHECK_EQ(length, bytes);
    check_pattern(buffer, bytes, previous);
    if (me != 0) {
      offer(bytes);
      armci_msg_snd(7, buffer, bytes, next);
    }
  }
}

CASE(receive_from_any_rank_names_the_sender) {
  int senders = 0, length;
  offer(me);
  if (me != 0)
    armci_msg_snd(8, buffer, me, 0);
  for (int i = 1; me == 0 && i < nproc; i++) {
    int sender = armci_msg_rcvany(8, buffer, sizeof buffer, i % 2 ? &length : NULL);
    check_pattern(buffer, sender, sender);
    CHECK(i % 2 == 0 || length == sender);
    senders |= 1 << sender;
  }
  CHECK_EQ(senders, me == 0 ? (1 << nproc) - 2 : 0);
}

CASE(broadcasts_from_every_root) {
  for (int bytes = 0, root = 0; bytes < (int)sizeof buffer; bytes = 4 * bytes + 3) {
    root = (root + 1) % nproc;
    offer(bytes), armci_msg_bcast(buffer, bytes, root), expect(bytes, root);
    offer(bytes), armci_msg_brdcst(buffer, bytes, root), expect(bytes, root);
    offer(bytes), armci_msg_bcast_scope(SCOPE_ALL, buffer, bytes, root), expect(bytes, root);
  }
}

CASE(broadcasts_in_a_domain_and_among_masters) {
  int size = domain_size(), last_here = me - me % size + size - 1, last_master = nproc - size;
  offer(50), armci_msg_bcast_scope(SCOPE_NODE, buffer, 50, last_here), expect(50, last_here);
  if (me % size != 0)
    return;
  offer(50), armci_msg_bcast_scope(SCOPE_MASTERS, buffer, 50, last_master), expect(50, last_master);
}

CASE(group_broadcast_takes_a_world_rank_as_root) {
  ARMCI_Group half = my_half_reversed();
  for (int root = me % 2; root < nproc; root += 2)
    offer(99), armci_msg_group_bcast_scope(SCOPE_ALL, buffer, 99, root, &half), expect(99, root);
  ARMCI_Group_free(&half);
}

CASE(barrier_and_broadcast_span_the_world_whatever_the_default_group) {
  long **bases = global_zeroed(sizeof(long));
  ARMCI_Group world, half = my_half_reversed();
  ARMCI_Group_get_world(&world);
  ARMCI_Group_set_default(&half);
  offer(20), armci_msg_bcast(buffer, 20, nproc - 1), expect(20, nproc - 1);
  usleep(me % 2 * 5000);
  *bases[me] = 1;
  armci_msg_barrier();
  CHECK_EQ(ARMCI_GetValueLong(bases[next], next), 1);
  ARMCI_Group_set_default(&world);
  ARMCI_Group_free(&half);
  global_free(bases);
}

CASE(cluster_broadcasts_span_the_domain) {
  int size = domain_size(), first = me - me % size, members = 0, root = -1;
  offer(70), armci_msg_clus_brdcst(buffer, 70), expect(70, first);
  ARMCI_Group half = my_half_reversed();
  for (int rank = first; rank < first + size; rank++)
    if (rank % 2 == me % 2)
      members++, root = rank;
  offer(70), armci_grp_clus_brdcst(buffer, 70, root, members, &half), expect(70, root);
  ARMCI_Group_free(&half);
}

CASE(addresses_are_exchanged) {
  char *addresses[nproc], *origin = (char *)0x7f0000001000;
  memset(addresses, 0, sizeof addresses);
  addresses[me] = origin + me;
  armci_exchange_address((void **)addresses, nproc);
  for (int rank = 0; rank < nproc; rank++)
    CHECK(addresses[rank] == origin + rank);

  ARMCI_Group half = my_half_reversed();
  int rank, size;
  OK(ARMCI_Group_rank(&half, &rank));
  ARMCI_Group_size(&half, &size);
  memset(addresses, 0, sizeof addresses);
  addresses[rank] = origin + me;
  armci_exchange_address_grp((void **)addresses, size, &half);
  for (rank = 0; rank < size; rank++)
    CHECK(addresses[rank] == origin + ARMCI_Absolute_id(&half, rank));
  ARMCI_Group_free(&half);
}
