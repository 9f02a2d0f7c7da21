/* Part of ga-rs (MIT OR Apache-2.0). Written by cbindgen: run `make headers` to update it. */

#ifndef GA_RS_MESSAGE_H
#define GA_RS_MESSAGE_H


#include "armci.h"

/*
 Which ranks of a group take part in a collective.
 */
typedef enum armci_scope_e {
  /*
   All of them.
   */
  SCOPE_ALL,
  /*
   Those in the caller's domain.
   */
  SCOPE_NODE,
  /*
   The first in each domain. For the others, the call does nothing.
   */
  SCOPE_MASTERS,
} armci_scope_e;

/*
 The element types of reductions.
 */
typedef enum armci_type_e {
  ARMCI_INT,
  ARMCI_LONG,
  ARMCI_LONG_LONG,
  ARMCI_FLOAT,
  ARMCI_DOUBLE,
} armci_type_e;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/*
 As ARMCI_Barrier. While ARMCI is not running, it is MPI's barrier.
 */
void armci_msg_barrier(void);
void parmci_msg_barrier(void);

/*
 As ARMCI_Barrier, over a group.
 */
void armci_msg_group_barrier(ARMCI_Group *group);
void parmci_msg_group_barrier(ARMCI_Group *group);

/*
 Copies len bytes from root to the whole world. Here and below, a root is a world rank.
 */
void armci_msg_bcast(void *buffer, int len, int root);

/*
 As armci_msg_bcast.
 */
void armci_msg_brdcst(void *buffer, int len, int root);

/*
 As armci_msg_bcast, over a scope of the world.
 */
void armci_msg_bcast_scope(int scope, void *buffer, int len, int root);

/*
 As armci_msg_bcast, over a scope of a group.
 */
void armci_msg_group_bcast_scope(int scope, void *buffer, int len, int root, ARMCI_Group *group);

/*
 Copies len bytes from the first rank of this domain to the domain's other ranks.
 */
void armci_msg_clus_brdcst(void *buffer, int len);

/*
 Copies len bytes from root to the group's ranks in this domain. The count of ranks is ignored.
 */
void armci_grp_clus_brdcst(void *buffer, int len, int root, int _ranks, ARMCI_Group *group);

/*
 Gives every rank of the default group each rank's own entry. The values are not translated: only
 the addresses that ARMCI_Malloc gave this rank are valid in its transfers.
 */
void armci_exchange_address(void **pointers, int n);

/*
 As armci_exchange_address, over a group.
 */
void armci_exchange_address_grp(void **pointers, int n, ARMCI_Group *group);

/*
 Stores this rank's place in a binary tree over a scope of the world, as world ranks or -1.
 */
void armci_msg_bintree(int scope, int *root, int *up, int *left, int *right);

/*
 Starts MPI unless it is running.
 */
void armci_msg_init(int *argc, char ***argv);

/*
 Ends MPI if it is running, and ARMCI with it.
 */
void armci_msg_finalize(void);

/*
 Ends the job, with a nonzero status even for code 0.
 */
void armci_msg_abort(int code);

/*
 This process's world rank. While ARMCI is not running, its rank in MPI_COMM_WORLD.
 */
int armci_msg_me(void);

/*
 The number of ranks in the world.
 */
int armci_msg_nproc(void);

/*
 Seconds on a steady clock.
 */
double armci_timer(void);

/*
 Sends len bytes to a world rank, on the communicator of the world group.
 */
void armci_msg_snd(int tag, void *buffer, int len, int to);

/*
 Receives up to room bytes from a world rank, and stores their number unless len is NULL.
 */
void armci_msg_rcv(int tag, void *buffer, int room, int *len, int from);

/*
 As armci_msg_rcv, from any rank. Returns the sender's world rank.
 */
int armci_msg_rcvany(int tag, void *buffer, int room, int *len);

/*
 Reduces x over a scope of the world, in place. The operator is matched by its start: + * max min
 absmax absmin, && || land lor (logical), & | band bor or (bitwise). Integers wrap.
 */
void armci_msg_gop_scope(int scope, void *x, int n, char *op, int datatype);

/*
 As armci_msg_gop_scope, over a scope of a group.
 */
void armci_msg_group_gop_scope(int scope, void *x, int n, char *op, int datatype, ARMCI_Group *group);

/*
 As armci_msg_gop_scope: every rank of the scope gets the result.
 */
void armci_msg_reduce_scope(int scope, void *x, int n, char *op, int datatype);

/*
 As armci_msg_reduce_scope, over the world.
 */
void armci_msg_reduce(void *x, int n, char *op, int datatype);

/*
 Over a scope of the default group, gives every rank the record of n bytes whose leading value is
 the "min" or "max" among those who contribute.
 */
void armci_msg_sel_scope(int scope, void *x, int n, char *op, int datatype, int contribute);

/*
 As armci_msg_sel_scope, over the whole default group.
 */
void armci_msg_sel(void *x, int n, char *op, int datatype, int contribute);

/*
 Reduces ints over the default group.
 */
void armci_msg_igop(int *x, int n, char *op);

/*
 Reduces longs over the default group.
 */
void armci_msg_lgop(long *x, int n, char *op);

/*
 Reduces long longs over the default group.
 */
void armci_msg_llgop(long long *x, int n, char *op);

/*
 Reduces floats over the default group.
 */
void armci_msg_fgop(float *x, int n, char *op);

/*
 Reduces doubles over the default group.
 */
void armci_msg_dgop(double *x, int n, char *op);

/*
 Reduces ints over a group.
 */
void armci_msg_group_igop(int *x, int n, char *op, ARMCI_Group *group);

/*
 Reduces longs over a group.
 */
void armci_msg_group_lgop(long *x, int n, char *op, ARMCI_Group *group);

/*
 Reduces long longs over a group.
 */
void armci_msg_group_llgop(long long *x, int n, char *op, ARMCI_Group *group);

/*
 Reduces floats over a group.
 */
void armci_msg_group_fgop(float *x, int n, char *op, ARMCI_Group *group);

/*
 Reduces doubles over a group.
 */
void armci_msg_group_dgop(double *x, int n, char *op, ARMCI_Group *group);

/*
 Reduces ints over this rank's domain.
 */
void armci_msg_clus_igop(int *x, int n, char *op);

/*
 Reduces longs over this rank's domain.
 */
void armci_msg_clus_lgop(long *x, int n, char *op);

/*
 Reduces long longs over this rank's domain.
 */
void armci_msg_clus_llgop(long long *x, int n, char *op);

/*
 Reduces floats over this rank's domain.
 */
void armci_msg_clus_fgop(float *x, int n, char *op);

/*
 Reduces doubles over this rank's domain.
 */
void armci_msg_clus_dgop(double *x, int n, char *op);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* GA_RS_MESSAGE_H */
