/* The functions that Debian's ARMCI-MPI lacks, so that the cases link against it. */
#include <stdio.h>
#include <stdlib.h>

#define LACKS(name)                                                                                \
  void name(void) {                                                                                \
    fputs("this ARMCI lacks " #name "\n", stderr);                                                 \
    exit(1);                                                                                       \
  }

LACKS(ARMCI_Init_mpi_comm)
LACKS(armci_msg_init)
LACKS(armci_msg_finalize)
LACKS(armci_exchange_address)
LACKS(armci_exchange_address_grp)
LACKS(armci_grp_clus_brdcst)
LACKS(armci_msg_clus_brdcst)
LACKS(armci_msg_clus_igop)
LACKS(armci_msg_clus_lgop)
LACKS(armci_msg_clus_llgop)
LACKS(armci_msg_clus_fgop)
LACKS(armci_msg_clus_dgop)
