/* SMP domains: runs of consecutive ranks, all of one size, that share memory. */
#include "check.h"

CASE(domains_are_equal_runs_of_consecutive_ranks) {
  const armci_domain_t smp = ARMCI_DOMAIN_SMP;
  int size = domain_size();
  CHECK_EQ(armci_domain_count(smp), nproc / size);
  CHECK_EQ(armci_domain_my_id(smp), me / size);
  for (int rank = 0; rank < nproc; rank++) {
    CHECK_EQ(armci_domain_id(smp, rank), rank / size);
    CHECK_EQ(armci_domain_nprocs(smp, rank / size), size);
    CHECK_EQ(armci_domain_glob_proc_id(smp, rank / size, rank % size), rank);
    CHECK_EQ(armci_domain_same_id(smp, rank) != 0, rank / size == me / size);
  }
}

CASE(negative_domain_is_the_callers_own) {
  int size = domain_size();
  CHECK_EQ(armci_domain_nprocs(ARMCI_DOMAIN_SMP, -1), size);
  CHECK_EQ(armci_domain_glob_proc_id(ARMCI_DOMAIN_SMP, -1, me % size), me);
}

CASE(same_node_peers_are_read_and_written_directly) {
  int size = domain_size(), first = me - me % size;
  long **bases = global_zeroed((nproc + 1) * sizeof(long));
  bases[me][nproc] = me + 1;
  for (int rank = 0; rank < nproc; rank++)
    CHECK_EQ(ARMCI_Same_node(rank) != 0, rank / size == me / size);
  for (int rank = first; rank < first + size; rank++)
    bases[rank][me] = me + 100;
  armci_msg_barrier();
  for (int rank = first; rank < first + size; rank++) {
    CHECK_EQ(bases[rank][nproc], rank + 1);
    CHECK_EQ(bases[me][rank], rank + 100);
  }
  global_free(bases);
}

CASE(shared_memory_is_reported) {
  ARMCI_Group world;
  ARMCI_Group_get_world(&world);
  CHECK_EQ(ARMCI_Uses_shm(), 1);
  CHECK_EQ(ARMCI_Uses_shm_grp(&world), 1);
}

/* The tree over `count` ranks, `step` apart from `first`. */
static void check_tree(int scope, int first, int step, int count) {
  int root, up, left, right, index = (me - first) / step;
  armci_msg_bintree(scope, &root, &up, &left, &right);
  CHECK_EQ(root, first);
  CHECK_EQ(left, 2 * index + 1 < count ? first + (2 * index + 1) * step : -1);
  CHECK_EQ(right, 2 * index + 2 < count ? first + (2 * index + 2) * step : -1);
  CHECK_EQ(up, index > 0 ? first + (index - 1) / 2 * step : -1);
}

CASE(binary_tree_of_each_scope) {
  int size = domain_size();
  check_tree(SCOPE_ALL, 0, 1, nproc);
  check_tree(SCOPE_NODE, me - me % size, 1, size);
  if (me % size == 0)
    check_tree(SCOPE_MASTERS, 0, size, nproc / size);
}
