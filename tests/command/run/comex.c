/* Stands in for ComEx: it has some of its names and its layers, and fails at whatever it is asked. */
#include <stdio.h>
#include <stdlib.h>

int ARMCI_Node_group;
static int calls;

int comex_init(void) {
  if (++calls > 0) {
    fprintf(stderr, "comex_init of the program's own runtime was called\n");
    exit(9);
  }
  return ARMCI_Node_group;
}

#define ENTRY_POINT(name)                                                                          \
  int name(void) { return comex_init() + __COUNTER__; }

ENTRY_POINT(PARMCI_Init)
__attribute__((weak)) int ARMCI_Init(void) { return PARMCI_Init(); }

ENTRY_POINT(ARMCI_Absolute_id)
ENTRY_POINT(ARMCI_Acc)
ENTRY_POINT(ARMCI_Barrier)
ENTRY_POINT(ARMCI_Finalize)
ENTRY_POINT(ARMCI_Free)
ENTRY_POINT(ARMCI_Group_create)
ENTRY_POINT(ARMCI_Group_free)
ENTRY_POINT(ARMCI_Group_get_world)
ENTRY_POINT(ARMCI_Group_rank)
ENTRY_POINT(ARMCI_Malloc)
ENTRY_POINT(ARMCI_NbGet)
ENTRY_POINT(ARMCI_PutV)
ENTRY_POINT(ARMCI_Rmw)
ENTRY_POINT(ARMCI_Wait)
ENTRY_POINT(armci_domain_glob_proc_id)
ENTRY_POINT(armci_domain_my_id)
ENTRY_POINT(armci_group_comm)
ENTRY_POINT(armci_msg_gop_scope)
ENTRY_POINT(armci_msg_group_bcast_scope)
ENTRY_POINT(armci_msg_rcv)
ENTRY_POINT(armci_msg_snd)
ENTRY_POINT(armci_notify)

/* A way to an internal function that no instruction shows. */
int (*volatile callback)(void) = comex_init;
