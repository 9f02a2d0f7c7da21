/* Part of ga-rs (MIT OR Apache-2.0). Written by cbindgen: run `make headers` to update it. */

#ifndef GA_RS_ARMCI_H
#define GA_RS_ARMCI_H


#include <mpi.h>

/* The interface is that of ARMCI-MPI, and the library is ga-rs. */
#define ARMCI_MPI 3
#define ARMCI_GA_RS 1

/*
 The element types of accumulates.
 */
typedef enum ARMCI_Acc_e {
  /*
   int
   */
  ARMCI_ACC_INT,
  /*
   long
   */
  ARMCI_ACC_LNG,
  /*
   float
   */
  ARMCI_ACC_FLT,
  /*
   double
   */
  ARMCI_ACC_DBL,
  /*
   float complex
   */
  ARMCI_ACC_CPL,
  /*
   double complex
   */
  ARMCI_ACC_DCP,
} ARMCI_Acc_e;

/*
 The operations of ARMCI_Rmw, on an int or a long.
 */
typedef enum ARMCI_Rmw_e {
  ARMCI_FETCH_AND_ADD,
  ARMCI_FETCH_AND_ADD_LONG,
  ARMCI_SWAP,
  ARMCI_SWAP_LONG,
} ARMCI_Rmw_e;

/*
 The one kind of domain.
 */
typedef enum armci_domain_e {
  /*
   Consecutive ranks that share memory. All domains have the same size.
   */
  ARMCI_DOMAIN_SMP,
} armci_domain_e;

/*
 Names any number of nonblocking operations. The fields are private to the library.
 */
typedef struct armci_hdl_s {
  int target;
  int aggregate;
} armci_hdl_s;

/*
 A handle. It holds no resource, so there is no limit on them, and one may be abandoned.
 */
typedef struct armci_hdl_s armci_hdl_t;

/*
 A kind of domain.
 */
typedef int armci_domain_t;

/*
 A group, which may be copied. A rank outside it has MPI_COMM_NULL, rank -1 and size 0.
 */
typedef struct ARMCI_Group {
  /*
   For the application's own messages.
   */
  MPI_Comm comm;
  /*
   This field and the next two are private to the library.
   */
  MPI_Comm noncoll_pgroup_comm;
  int *grp_to_abs;
  int *abs_to_grp;
  int rank;
  int size;
} ARMCI_Group;

/*
 A size in bytes.
 */
typedef long armci_size_t;

/*
 Segments of one size. The descriptor and its arrays are free to reuse once the call returns.
 */
typedef struct armci_giov_t {
  void **src_ptr_array;
  void **dst_ptr_array;
  /*
   The size of each segment.
   */
  int bytes;
  /*
   The number of segments.
   */
  int ptr_array_len;
} armci_giov_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/*
 Copies bytes to the global memory of proc, a world rank. On return, src is free to reuse.
 */
int ARMCI_Put(void *src, void *dst, int bytes, int proc);
int PARMCI_Put(void *src, void *dst, int bytes, int proc);

/*
 Copies bytes from the global memory of proc.
 */
int ARMCI_Get(void *src, void *dst, int bytes, int proc);
int PARMCI_Get(void *src, void *dst, int bytes, int proc);

/*
 Adds scale times src to dst on proc, atomically for each element.
 */
int ARMCI_Acc(int datatype, void *scale, void *src, void *dst, int bytes, int proc);
int PARMCI_Acc(int datatype, void *scale, void *src, void *dst, int bytes, int proc);

/*
 As ARMCI_Put, but src is in use until the handle is complete.
 */
int ARMCI_NbPut(void *src, void *dst, int bytes, int proc, armci_hdl_t *handle);
int PARMCI_NbPut(void *src, void *dst, int bytes, int proc, armci_hdl_t *handle);

/*
 As ARMCI_Get, but dst is ready only once the handle is complete.
 */
int ARMCI_NbGet(void *src, void *dst, int bytes, int proc, armci_hdl_t *handle);
int PARMCI_NbGet(void *src, void *dst, int bytes, int proc, armci_hdl_t *handle);

/*
 As ARMCI_Acc, but src is in use until the handle is complete.
 */
int ARMCI_NbAcc(int datatype, void *scale, void *src, void *dst, int bytes, int proc, armci_hdl_t *handle);
int PARMCI_NbAcc(int datatype, void *scale, void *src, void *dst, int bytes, int proc, armci_hdl_t *handle);

/*
 As ARMCI_Put, and once the data have landed, sets a flag in the global memory of proc.
 */
int ARMCI_Put_flag(void *src, void *dst, int bytes, int *flag, int value, int proc);
int PARMCI_Put_flag(void *src, void *dst, int bytes, int *flag, int value, int proc);

/*
 The number of ranks in a domain. Here and below, a negative id names this rank's domain.
 */
int armci_domain_nprocs(armci_domain_t kind, int id);

/*
 The domain of a world rank.
 */
int armci_domain_id(armci_domain_t kind, int proc);

/*
 The world rank of a rank of a domain.
 */
int armci_domain_glob_proc_id(armci_domain_t kind, int id, int rank);

/*
 This rank's domain.
 */
int armci_domain_my_id(armci_domain_t kind);

/*
 The number of domains.
 */
int armci_domain_count(armci_domain_t kind);

/*
 Whether proc is in this rank's domain.
 */
int armci_domain_same_id(armci_domain_t kind, int proc);

/*
 Whether proc is in this rank's domain, so that its addresses from ARMCI_Malloc are pointers here.
 */
int ARMCI_Same_node(int proc);
int PARMCI_Same_node(int proc);

/*
 Returns 1: global memory always comes from ARMCI_Malloc.
 */
int ARMCI_Uses_shm(void);
int PARMCI_Uses_shm(void);

/*
 As ARMCI_Uses_shm, for any group.
 */
int ARMCI_Uses_shm_grp(struct ARMCI_Group *_group);
int PARMCI_Uses_shm_grp(struct ARMCI_Group *_group);

/*
 Makes a group from ranks of the default group. Collective over the listed ranks, and local for others.
 */
void ARMCI_Group_create(int size, int *ranks, struct ARMCI_Group *group);
void PARMCI_Group_create(int size, int *ranks, struct ARMCI_Group *group);

/*
 As ARMCI_Group_create, from ranks of parent.
 */
void ARMCI_Group_create_child(int size, int *ranks, struct ARMCI_Group *group, struct ARMCI_Group *parent);
void PARMCI_Group_create_child(int size, int *ranks, struct ARMCI_Group *group, struct ARMCI_Group *parent);

/*
 Frees a group. Its allocations live on. If it was the default, the world becomes the default.
 */
void ARMCI_Group_free(struct ARMCI_Group *group);
void PARMCI_Group_free(struct ARMCI_Group *group);

/*
 Stores this process's rank in the group and returns 0, or stores -1 and returns 1.
 */
int ARMCI_Group_rank(struct ARMCI_Group *group, int *rank);
int PARMCI_Group_rank(struct ARMCI_Group *group, int *rank);

/*
 Stores the number of ranks in the group.
 */
void ARMCI_Group_size(struct ARMCI_Group *group, int *size);
void PARMCI_Group_size(struct ARMCI_Group *group, int *size);

/*
 Makes a group the default. Local.
 */
void ARMCI_Group_set_default(struct ARMCI_Group *group);
void PARMCI_Group_set_default(struct ARMCI_Group *group);

/*
 Stores the default group.
 */
void ARMCI_Group_get_default(struct ARMCI_Group *group);
void PARMCI_Group_get_default(struct ARMCI_Group *group);

/*
 Stores the group of all ranks.
 */
void ARMCI_Group_get_world(struct ARMCI_Group *group);
void PARMCI_Group_get_world(struct ARMCI_Group *group);

/*
 The world rank of a rank of the group.
 */
int ARMCI_Absolute_id(struct ARMCI_Group *group, int rank);
int PARMCI_Absolute_id(struct ARMCI_Group *group, int rank);

/*
 Makes a handle name no operation.
 */
void ARMCI_INIT_HANDLE(armci_hdl_t *handle);
void PARMCI_INIT_HANDLE(armci_hdl_t *handle);

/*
 Lets a handle take many operations. Every handle already can, so this does nothing.
 */
void ARMCI_SET_AGGREGATE_HANDLE(armci_hdl_t *_handle);
void PARMCI_SET_AGGREGATE_HANDLE(armci_hdl_t *_handle);

/*
 Undoes ARMCI_SET_AGGREGATE_HANDLE, so this also does nothing.
 */
void ARMCI_UNSET_AGGREGATE_HANDLE(armci_hdl_t *_handle);
void PARMCI_UNSET_AGGREGATE_HANDLE(armci_hdl_t *_handle);

/*
 Waits until the handle's operations, and no others, are locally complete.
 */
int ARMCI_Wait(armci_hdl_t *handle);
int PARMCI_Wait(armci_hdl_t *handle);

/*
 Returns 0 if the handle's operations are locally complete. Otherwise advances them, and returns 1.
 */
int ARMCI_Test(armci_hdl_t *handle);
int PARMCI_Test(armci_hdl_t *handle);

/*
 Completes this rank's operations on proc, those with a NULL handle too.
 */
int ARMCI_WaitProc(int proc);
int PARMCI_WaitProc(int proc);

/*
 Completes all of this rank's operations.
 */
int ARMCI_WaitAll(void);
int PARMCI_WaitAll(void);

/*
 Returns once this rank's operations on proc have taken effect there.
 */
void ARMCI_Fence(int proc);
void PARMCI_Fence(int proc);

/*
 As ARMCI_Fence, for every target.
 */
void ARMCI_AllFence(void);
void PARMCI_AllFence(void);

/*
 ARMCI_AllFence, and a barrier over the world. It also publishes direct stores.
 */
void ARMCI_Barrier(void);
void PARMCI_Barrier(void);

/*
 Starts ARMCI on MPI_COMM_WORLD, and MPI if need be. Collective. Calls nest. Returns 0.
 */
int ARMCI_Init(void);
int PARMCI_Init(void);

/*
 As ARMCI_Init. The arguments go to MPI_Init, if that is needed.
 */
int ARMCI_Init_args(int *argc, char ***argv);
int PARMCI_Init_args(int *argc, char ***argv);

/*
 As ARMCI_Init. Threads may call ARMCI as far as MPI's own thread level allows.
 */
int ARMCI_Init_thread(int _level);
int PARMCI_Init_thread(int _level);

/*
 As ARMCI_Init_thread, on the ranks of comm only.
 */
int ARMCI_Init_thread_comm(int _level, MPI_Comm comm);
int PARMCI_Init_thread_comm(int _level, MPI_Comm comm);

/*
 Starts ARMCI on the ranks of comm. Returns 1, or 0 for MPI_COMM_NULL. A plain Init that follows
 before any allocation needs no Finalize of its own.
 */
int ARMCI_Init_mpi_comm(MPI_Comm comm);
int PARMCI_Init_mpi_comm(MPI_Comm comm);

/*
 Whether ARMCI is running.
 */
int ARMCI_Initialized(void);
int PARMCI_Initialized(void);

/*
 Matches one Init. The last Finalize is collective, and frees all memory, groups and mutexes.
 MPI keeps running.
 */
int ARMCI_Finalize(void);
int PARMCI_Finalize(void);

/*
 Prepares for an abnormal exit. ARMCI holds nothing that outlives its process, so this has no work.
 */
void ARMCI_Cleanup(void);
void PARMCI_Cleanup(void);

/*
 Prints the message and ends the job, with a nonzero status even for code 0.
 */
void ARMCI_Error(const char *msg, int code);
void PARMCI_Error(const char *msg, int code);

/*
 Limits the freed shared memory that this rank keeps for reuse. It may come before Init.
 */
void ARMCI_Set_shm_limit(unsigned long bytes);
void PARMCI_Set_shm_limit(unsigned long bytes);

/*
 Allocates on every rank, and stores each rank's address, or NULL for size 0. Collective over the
 world. If the memory does not fit, every rank prints why and returns nonzero.
 */
int ARMCI_Malloc(void **ptrs, armci_size_t bytes);
int PARMCI_Malloc(void **ptrs, armci_size_t bytes);

/*
 As ARMCI_Malloc, over a group, whose ranks index the result.
 */
int ARMCI_Malloc_group(void **ptrs, armci_size_t bytes, struct ARMCI_Group *group);
int PARMCI_Malloc_group(void **ptrs, armci_size_t bytes, struct ARMCI_Group *group);

/*
 Frees an allocation, which each rank names by its own address, even NULL. Collective over the world.
 */
int ARMCI_Free(void *ptr);
int PARMCI_Free(void *ptr);

/*
 As ARMCI_Free, over the group that made the allocation, or over any group with the same ranks.
 The group that made the allocation may have been freed.
 */
int ARMCI_Free_group(void *ptr, struct ARMCI_Group *group);
int PARMCI_Free_group(void *ptr, struct ARMCI_Group *group);

/*
 As ARMCI_Malloc. There is one kind of memory, so the device is ignored.
 */
int ARMCI_Malloc_memdev(void **ptrs, armci_size_t bytes, const char *_device);
int PARMCI_Malloc_memdev(void **ptrs, armci_size_t bytes, const char *_device);

/*
 As ARMCI_Malloc_group.
 */
int ARMCI_Malloc_group_memdev(void **ptrs, armci_size_t bytes, struct ARMCI_Group *group, const char *_device);
int PARMCI_Malloc_group_memdev(void **ptrs, armci_size_t bytes, struct ARMCI_Group *group, const char *_device);

/*
 As ARMCI_Free.
 */
int ARMCI_Free_memdev(void *ptr);
int PARMCI_Free_memdev(void *ptr);

/*
 Private memory, aligned to 64 bytes, or NULL. Any other memory serves as well in transfers.
 */
void *ARMCI_Malloc_local(armci_size_t bytes);
void *PARMCI_Malloc_local(armci_size_t bytes);

/*
 Frees what ARMCI_Malloc_local gave.
 */
int ARMCI_Free_local(void *ptr);
int PARMCI_Free_local(void *ptr);

/*
 Begins direct access to this rank's own global memory: completes its operations on itself.
 */
void ARMCI_Access_begin(void *_ptr);
void PARMCI_Access_begin(void *_ptr);

/*
 Ends direct access, and exposes its stores.
 */
void ARMCI_Access_end(void *_ptr);
void PARMCI_Access_end(void *_ptr);

/*
 Copies bytes within this process. The two sides may overlap.
 */
void ARMCI_Copy(void *src, void *dst, int bytes);
void PARMCI_Copy(void *src, void *dst, int bytes);

/*
 Makes count mutexes on this rank. Collective over the world, and counts may differ or be 0.
 */
int ARMCI_Create_mutexes(int count);
int PARMCI_Create_mutexes(int count);

/*
 Frees the mutexes that ARMCI_Create_mutexes made. Collective over the world.
 */
int ARMCI_Destroy_mutexes(void);
int PARMCI_Destroy_mutexes(void);

/*
 Waits for a mutex of proc, behind those who asked earlier. The thread that holds it may lock it again.
 */
void ARMCI_Lock(int mutex, int proc);
void PARMCI_Lock(int mutex, int proc);

/*
 Completes this rank's operations at every target, and undoes one ARMCI_Lock. The mutex is released
 once every lock of its holder has been undone.
 */
void ARMCI_Unlock(int mutex, int proc);
void PARMCI_Unlock(int mutex, int proc);

/*
 As ARMCI_Put, for a patch. counts[0] and the strides are bytes, and there are up to 8 levels.
 The remote patch lies in one allocation.
 */
int ARMCI_PutS(void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc);
int PARMCI_PutS(void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc);

/*
 As ARMCI_Get, for a patch.
 */
int ARMCI_GetS(void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc);
int PARMCI_GetS(void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc);

/*
 As ARMCI_Acc, for a patch.
 */
int ARMCI_AccS(int datatype, void *scale, void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc);
int PARMCI_AccS(int datatype, void *scale, void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc);

/*
 As ARMCI_NbPut, for a patch.
 */
int ARMCI_NbPutS(void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc, armci_hdl_t *handle);
int PARMCI_NbPutS(void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc, armci_hdl_t *handle);

/*
 As ARMCI_NbGet, for a patch.
 */
int ARMCI_NbGetS(void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc, armci_hdl_t *handle);
int PARMCI_NbGetS(void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc, armci_hdl_t *handle);

/*
 As ARMCI_NbAcc, for a patch.
 */
int ARMCI_NbAccS(int datatype, void *scale, void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc, armci_hdl_t *handle);
int PARMCI_NbAccS(int datatype, void *scale, void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int proc, armci_hdl_t *handle);

/*
 As ARMCI_Put_flag, for a patch.
 */
int ARMCI_PutS_flag(void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int *flag, int value, int proc);
int PARMCI_PutS_flag(void *src, int *src_strides, void *dst, int *dst_strides, int *counts, int levels, int *flag, int value, int proc);

/*
 Packs a patch of local memory into a buffer.
 */
void armci_write_strided(void *patch, int levels, int *strides, int *counts, char *buffer);

/*
 Unpacks a buffer into a patch of local memory.
 */
void armci_read_strided(void *patch, int levels, int *strides, int *counts, char *buffer);

/*
 Atomically adds step to *prem on proc, or replaces *prem by *ploc. Stores the earlier value of
 *prem in *ploc.
 */
int ARMCI_Rmw(int op, void *ploc, void *prem, int step, int proc);
int PARMCI_Rmw(int op, void *ploc, void *prem, int step, int proc);

/*
 Puts an int.
 */
int ARMCI_PutValueInt(int value, void *dst, int proc);
int PARMCI_PutValueInt(int value, void *dst, int proc);

/*
 Puts an int. It is locally complete on return.
 */
int ARMCI_NbPutValueInt(int value, void *dst, int proc, armci_hdl_t *_handle);
int PARMCI_NbPutValueInt(int value, void *dst, int proc, armci_hdl_t *_handle);

/*
 Gets an int.
 */
int ARMCI_GetValueInt(void *src, int proc);
int PARMCI_GetValueInt(void *src, int proc);

/*
 Puts a long.
 */
int ARMCI_PutValueLong(long value, void *dst, int proc);
int PARMCI_PutValueLong(long value, void *dst, int proc);

/*
 Puts a long. It is locally complete on return.
 */
int ARMCI_NbPutValueLong(long value, void *dst, int proc, armci_hdl_t *_handle);
int PARMCI_NbPutValueLong(long value, void *dst, int proc, armci_hdl_t *_handle);

/*
 Gets a long.
 */
long ARMCI_GetValueLong(void *src, int proc);
long PARMCI_GetValueLong(void *src, int proc);

/*
 Puts a float.
 */
int ARMCI_PutValueFloat(float value, void *dst, int proc);
int PARMCI_PutValueFloat(float value, void *dst, int proc);

/*
 Puts a float. It is locally complete on return.
 */
int ARMCI_NbPutValueFloat(float value, void *dst, int proc, armci_hdl_t *_handle);
int PARMCI_NbPutValueFloat(float value, void *dst, int proc, armci_hdl_t *_handle);

/*
 Gets a float.
 */
float ARMCI_GetValueFloat(void *src, int proc);
float PARMCI_GetValueFloat(void *src, int proc);

/*
 Puts a double.
 */
int ARMCI_PutValueDouble(double value, void *dst, int proc);
int PARMCI_PutValueDouble(double value, void *dst, int proc);

/*
 Puts a double. It is locally complete on return.
 */
int ARMCI_NbPutValueDouble(double value, void *dst, int proc, armci_hdl_t *_handle);
int PARMCI_NbPutValueDouble(double value, void *dst, int proc, armci_hdl_t *_handle);

/*
 Gets a double.
 */
double ARMCI_GetValueDouble(void *src, int proc);
double PARMCI_GetValueDouble(void *src, int proc);

/*
 As ARMCI_Put, for lists of segments.
 */
int ARMCI_PutV(struct armci_giov_t *iov, int len, int proc);
int PARMCI_PutV(struct armci_giov_t *iov, int len, int proc);

/*
 As ARMCI_Get, for lists of segments.
 */
int ARMCI_GetV(struct armci_giov_t *iov, int len, int proc);
int PARMCI_GetV(struct armci_giov_t *iov, int len, int proc);

/*
 As ARMCI_Acc, for lists of segments. A destination that is named twice gets both additions.
 */
int ARMCI_AccV(int datatype, void *scale, struct armci_giov_t *iov, int len, int proc);
int PARMCI_AccV(int datatype, void *scale, struct armci_giov_t *iov, int len, int proc);

/*
 As ARMCI_NbPut, for lists of segments.
 */
int ARMCI_NbPutV(struct armci_giov_t *iov, int len, int proc, armci_hdl_t *handle);
int PARMCI_NbPutV(struct armci_giov_t *iov, int len, int proc, armci_hdl_t *handle);

/*
 As ARMCI_NbGet, for lists of segments.
 */
int ARMCI_NbGetV(struct armci_giov_t *iov, int len, int proc, armci_hdl_t *handle);
int PARMCI_NbGetV(struct armci_giov_t *iov, int len, int proc, armci_hdl_t *handle);

/*
 As ARMCI_NbAcc, for lists of segments.
 */
int ARMCI_NbAccV(int datatype, void *scale, struct armci_giov_t *iov, int len, int proc, armci_hdl_t *handle);
int PARMCI_NbAccV(int datatype, void *scale, struct armci_giov_t *iov, int len, int proc, armci_hdl_t *handle);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* GA_RS_ARMCI_H */

#include "message.h"
