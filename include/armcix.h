/* Part of ga-rs (MIT OR Apache-2.0). Written by cbindgen: run `make headers` to update it. */

#ifndef GA_RS_ARMCIX_H
#define GA_RS_ARMCIX_H


#include "armci.h"

/*
 A set of mutexes.
 */
typedef struct armcix_mutex_hdl_s armcix_mutex_hdl_s;

/*
 A set of mutexes, of which a program may have many.
 */
typedef struct armcix_mutex_hdl_s *armcix_mutex_hdl_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/*
 Splits a group by colour, and orders each part by key. Collective over parent. A negative colour
 leaves this rank out.
 */
int ARMCIX_Group_split(ARMCI_Group *parent, int color, int key, ARMCI_Group *group);

/*
 Makes a group with the same ranks and a communicator of its own. Collective over parent.
 */
int ARMCIX_Group_dup(ARMCI_Group *parent, ARMCI_Group *group);

/*
 As ARMCI_Create_mutexes, over a group. Returns NULL on every member if the mutexes do not fit.
 */
armcix_mutex_hdl_t ARMCIX_Create_mutexes_hdl(int count, ARMCI_Group *group);

/*
 Frees a set. Collective over its group.
 */
int ARMCIX_Destroy_mutexes_hdl(armcix_mutex_hdl_t set);

/*
 As ARMCI_Lock. proc is a world rank.
 */
void ARMCIX_Lock_hdl(armcix_mutex_hdl_t set, int mutex, int proc);

/*
 Takes the mutex and returns 0 if it is free, and otherwise returns 1.
 */
int ARMCIX_Trylock_hdl(armcix_mutex_hdl_t set, int mutex, int proc);

/*
 As ARMCI_Unlock.
 */
void ARMCIX_Unlock_hdl(armcix_mutex_hdl_t set, int mutex, int proc);

/*
 Lets pending operations advance. On the rma route, a rank that spins on a flag should call it.
 */
void ARMCIX_Progress(void);

/*
 How puts and gets reach proc: "shared", "served" or "rma". Only where ARMCI_GA_RS is defined.
 */
const char *ARMCIX_Route(int proc);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* GA_RS_ARMCIX_H */
