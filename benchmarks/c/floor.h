/* The floor on one host: the calls that the benchmark makes, as bare copies, a vectorised
 * y += a*x under one spin lock, and CPU atomics. It serves two ranks, doubles and one stride level,
 * and checks nothing. */
#ifndef FLOOR_H
#define FLOOR_H

#include "timing.h"
#include <stdatomic.h>
#include <string.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { ARMCI_ACC_DBL, ARMCI_FETCH_AND_ADD_LONG, HEAP = 24 << 20 };

/* Each is a real call, as it must be in any library. */
#define CALL static __attribute__((noipa))

typedef int armci_hdl_t;
typedef struct {
  void **src_ptr_array, **dst_ptr_array;
  int bytes, ptr_array_len;
} armci_giov_t;

typedef struct {
  _Alignas(128) atomic_int data_lock;
  _Alignas(128) atomic_int mutex;
  _Alignas(128) atomic_long arrivals;
  double addend[2];
  _Alignas(128) char heap[HEAP];
} Segment;

static Segment *segments[2];
static MPI_Win window;
static long heap_used, barriers;

static inline void acquire(atomic_int *lock) {
  while (atomic_exchange_explicit(lock, 1, memory_order_acquire))
    while (atomic_load_explicit(lock, memory_order_relaxed))
      continue;
}

static inline void release(atomic_int *lock) {
  atomic_store_explicit(lock, 0, memory_order_release);
}

static inline void copy(void *to, const void *from, int bytes) {
  bytes == 8 ? memcpy(to, from, 8) : memcpy(to, from, bytes);
}

static inline void add(double *restrict y, double a, const double *restrict x, int bytes) {
  if (bytes == 8)
    *y += a * *x;
  else
    for (int i = 0; i < bytes / 8; i++)
      y[i] += a * x[i];
}

CALL void ARMCI_Barrier(void) {
  atomic_store_explicit(&segments[me]->arrivals, ++barriers, memory_order_release);
  while (atomic_load_explicit(&segments[1 - me]->arrivals, memory_order_acquire) < barriers)
    continue;
}

CALL void armci_msg_dgop(double *x, int n, const char *op) {
  int turn = barriers % 2;
  segments[me]->addend[turn] = *x;
  ARMCI_Barrier();
  *x += segments[1 - me]->addend[turn];
}

CALL void ARMCI_Init(void) {
  void *base;
  MPI_Aint bytes;
  int unit;
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  MPI_Win_allocate_shared(sizeof(Segment) + 4096, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
  for (int rank = 0; rank < 2; rank++) {
    MPI_Win_shared_query(window, rank, &bytes, &unit, &base);
    segments[rank] = (Segment *)(((size_t)base + 4095) / 4096 * 4096);
  }
  memset(segments[me], 0, offsetof(Segment, heap));
  MPI_Barrier(MPI_COMM_WORLD);
}

/* Both ranks ask for the same size, and free in reverse order. */
CALL int ARMCI_Malloc(void **bases, long bytes) {
  for (int rank = 0; rank < 2; rank++)
    bases[rank] = segments[rank]->heap + heap_used;
  heap_used += bytes;
  ARMCI_Barrier();
  return heap_used > HEAP;
}

CALL int ARMCI_Free(void *base) {
  ARMCI_Barrier();
  heap_used = (char *)base - segments[me]->heap;
  return 0;
}

CALL void ARMCI_Put(void *from, void *to, int bytes, int proc) { copy(to, from, bytes); }

CALL void ARMCI_Acc(int type, double *scale, void *from, void *to, int bytes, int proc) {
  acquire(&segments[proc]->data_lock);
  add(to, *scale, from, bytes);
  release(&segments[proc]->data_lock);
}

CALL void ARMCI_PutS(void *from, int *from_stride, void *to, int *to_stride, int *count,
                              int levels, int proc) {
  for (long i = 0; i < count[1]; i++)
    copy((char *)to + i * *to_stride, (char *)from + i * *from_stride, count[0]);
}

CALL void ARMCI_AccS(int type, double *scale, void *from, int *from_stride, void *to,
                              int *to_stride, int *count, int levels, int proc) {
  acquire(&segments[proc]->data_lock);
  for (long i = 0; i < count[1]; i++)
    add((double *)to + i * *to_stride / 8, *scale, (double *)from + i * *from_stride / 8, count[0]);
  release(&segments[proc]->data_lock);
}

CALL void ARMCI_GetV(armci_giov_t *vector, int count, int proc) {
  for (int i = 0; i < vector->ptr_array_len; i++)
    copy(vector->dst_ptr_array[i], vector->src_ptr_array[i], vector->bytes);
}

CALL void ARMCI_AccV(int type, double *scale, armci_giov_t *vector, int count, int proc) {
  acquire(&segments[proc]->data_lock);
  for (int i = 0; i < vector->ptr_array_len; i++)
    add(vector->dst_ptr_array[i], *scale, vector->src_ptr_array[i], vector->bytes);
  release(&segments[proc]->data_lock);
}

CALL void ARMCI_Rmw(int op, long *old, void *cell, int step, int proc) {
  *old = atomic_fetch_add((atomic_long *)cell, step);
}

CALL void ARMCI_Lock(int mutex, int proc) { acquire(&segments[proc]->mutex); }
CALL void ARMCI_Unlock(int mutex, int proc) { release(&segments[proc]->mutex); }
CALL void ARMCI_AllFence(void) { atomic_thread_fence(memory_order_release); }
CALL void ARMCI_Wait(armci_hdl_t *handle) {}
CALL void ARMCI_Finalize(void) { MPI_Win_free(&window); }

#define ARMCI_Get ARMCI_Put
#define ARMCI_GetS ARMCI_PutS
#define ARMCI_NbGet(from, to, bytes, proc, handle) ARMCI_Get(from, to, bytes, proc)
#define ARMCI_NbPut(from, to, bytes, proc, handle) ARMCI_Put(from, to, bytes, proc)
#define ARMCI_Fence(proc) ARMCI_AllFence()
#define ARMCI_INIT_HANDLE(handle) (void)(handle)
#define ARMCI_Create_mutexes(count) 0
#define ARMCI_Destroy_mutexes() (void)0
#define armci_msg_barrier ARMCI_Barrier

#pragma GCC diagnostic pop

#endif
