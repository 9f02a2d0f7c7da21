/* Turns an Operation into the ARMCI call of its kind, and completes it in the way that it names. */
#include "model.h"

typedef struct {
  _Alignas(16) char scale[16];
  armci_hdl_t own, *handle;
} Call;

static void begin(Call *call, Operation operation) {
  store_part(operation.type, call->scale, operation.scale[0]);
  store_part(operation.type, call->scale + part_bytes(operation.type), operation.scale[1]);
  ARMCI_INIT_HANDLE(&call->own);
  bool explicit = operation.completion == WAITED || operation.completion == TESTED;
  call->handle = explicit ? &call->own : NULL;
}

static void overwrite(void *argument, size_t bytes) {
  memset(argument, 0x7b, bytes);
  __asm__ volatile("" : : "r"(argument) : "memory");
}

static void finish(Call *call, Operation operation, int target) {
  overwrite(call->scale, sizeof call->scale);
  if (operation.completion == WAITED)
    OK(ARMCI_Wait(call->handle));
  else if (operation.completion == WAIT_PROC)
    OK(ARMCI_WaitProc(target));
  else if (operation.completion == WAIT_ALL)
    OK(ARMCI_WaitAll());
  while (operation.completion == TESTED && ARMCI_Test(call->handle) != 0)
    continue;
}

/* Calls ARMCI_name or ARMCI_Nbname. */
#define EITHER(name, ...)                                                                          \
  OK(operation.completion == BLOCKING ? ARMCI_##name(__VA_ARGS__)                                  \
                                      : ARMCI_Nb##name(__VA_ARGS__, call.handle))

void issue_contiguous(Operation operation, void *local, void *remote, int bytes, int target) {
  Call call;
  begin(&call, operation);
  if (operation.kind == PUT)
    EITHER(Put, local, remote, bytes, target);
  else if (operation.kind == GET)
    EITHER(Get, remote, local, bytes, target);
  else
    EITHER(Acc, operation.type, call.scale, local, remote, bytes, target);
  finish(&call, operation, target);
}

void issue_strided(Operation operation, void *local, void *remote, const Shape *shape, int target) {
  Call call;
  Shape copy = *shape;
  int levels = copy.levels, *count = copy.count;
  int *near = levels ? copy.local_stride : NULL, *far = levels ? copy.remote_stride : NULL;
  begin(&call, operation);
  if (operation.kind == PUT)
    EITHER(PutS, local, near, remote, far, count, levels, target);
  else if (operation.kind == GET)
    EITHER(GetS, remote, far, local, near, count, levels, target);
  else
    EITHER(AccS, operation.type, call.scale, local, near, remote, far, count, levels, target);
  overwrite(&copy, sizeof copy);
  finish(&call, operation, target);
}

armci_giov_t new_vector(int bytes, int length) {
  size_t room = length * sizeof(void *);
  return (armci_giov_t){local_zeroed(room), local_zeroed(room), bytes, length};
}

void set_segment(Operation operation, armci_giov_t *vector, int index, void *local, void *remote) {
  vector->src_ptr_array[index] = operation.kind == GET ? remote : local;
  vector->dst_ptr_array[index] = operation.kind == GET ? local : remote;
}

void issue_vector(Operation operation, armci_giov_t *vectors, int count, int target) {
  Call call;
  begin(&call, operation);
  if (operation.kind == PUT)
    EITHER(PutV, vectors, count, target);
  else if (operation.kind == GET)
    EITHER(GetV, vectors, count, target);
  else
    EITHER(AccV, operation.type, call.scale, vectors, count, target);
  for (armci_giov_t *vector = vectors; vector < vectors + count; vector++) {
    overwrite(vector->src_ptr_array, vector->ptr_array_len * sizeof(void *));
    overwrite(vector->dst_ptr_array, vector->ptr_array_len * sizeof(void *));
    free(vector->src_ptr_array);
    free(vector->dst_ptr_array);
    overwrite(vector, sizeof *vector);
  }
  finish(&call, operation, target);
}
