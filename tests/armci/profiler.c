/* A profiler that replaces a few ARMCI functions and leaves the rest to the library. It is a program
 * of its own, so that the other cases reach the library's versions of these. */
#include "check.h"

static int inits, puts_seen, fences, barriers, group_barriers;

void start_library(void) { OK(ARMCI_Init()); }
void stop_library(void) { OK(ARMCI_Finalize()); }

int ARMCI_Init(void) { return inits++, PARMCI_Init(); }
void ARMCI_AllFence(void) { fences++, PARMCI_AllFence(); }
void ARMCI_Fence(int proc) { fences++, PARMCI_Fence(proc); }
void armci_msg_barrier(void) { barriers++, parmci_msg_barrier(); }

void armci_msg_group_barrier(ARMCI_Group *group) {
  group_barriers++;
  parmci_msg_group_barrier(group);
}

int ARMCI_Put(void *from, void *to, int bytes, int proc) {
  puts_seen++;
  return PARMCI_Put(from, to, bytes, proc);
}

CASE(profiler_sees_the_applications_calls_and_no_others) {
  int **bases = global_zeroed(4 * sizeof(int));
  ARMCI_Group world;
  ARMCI_Group_get_world(&world);
  OK(ARMCI_Put(&me, bases[next], sizeof me, next));
  OK(ARMCI_PutValueInt(me, bases[next] + 1, next));
  OK(ARMCI_Put_flag(&me, bases[next] + 2, sizeof me, bases[next] + 3, me, next));
  ARMCI_AllFence();
  armci_msg_barrier();
  armci_msg_group_barrier(&world);
  for (int i = 0; i < 4; i++)
    CHECK_EQ(bases[me][i], previous);
  global_free(bases);
  int counts[] = {inits, puts_seen, fences, barriers, group_barriers};
  for (int i = 0; i < LENGTH(counts); i++)
    CHECK_EQ(counts[i], 1);
}
