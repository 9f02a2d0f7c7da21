/* Seeded strided and vector transfers against the model. Every byte around and between the rows is
 * compared too, on both sides. */
#include "model.h"

enum { GUARD = 64, ROOM = 192 * KIB, SLOT = ROOM + 2 * GUARD };

/* One transfer's memory: this rank's own slot on the target, a local buffer, and their models. */
typedef struct {
  int target;
  size_t local_bytes, remote_bytes;
  char *remote, local[SLOT], local_model[SLOT], remote_model[SLOT];
} Trial;

static _Alignas(16) Trial trial;

static void prepare(Operation operation, char **bases, size_t local_span, size_t remote_span) {
  trial.target = below(nproc);
  trial.remote = bases[trial.target] + me * SLOT;
  trial.local_bytes = local_span + 2 * GUARD;
  trial.remote_bytes = remote_span + 2 * GUARD;
  fill_for(operation, trial.local, trial.local_bytes);
  memcpy(trial.local_model, trial.local, trial.local_bytes);
  fill_for(operation, trial.remote_model, trial.remote_bytes);
  OK(ARMCI_Put(trial.remote_model, trial.remote, trial.remote_bytes, trial.target));
}

static void compare(void) {
  CHECK_BYTES(trial.local, trial.local_model, trial.local_bytes);
  /* After local completion, the source is the caller's to reuse. */
  memset(trial.local, 0xee, trial.local_bytes);
  OK(ARMCI_Get(trial.remote, trial.local, trial.remote_bytes, trial.target));
  CHECK_BYTES(trial.local, trial.remote_model, trial.remote_bytes);
}

static int any_start(Operation operation) {
  return GUARD - offset_unit(operation) * below(32 / offset_unit(operation));
}

static void strided_trials(Kind kind) {
  char **bases = global_zeroed(nproc * SLOT);
  for (long round = 0; round < 27 + effort(200, 20000); round++) {
    Operation operation = any_operation(kind);
    Shape shape = any_shape(operation, round % (MAX_LEVELS + 1), ROOM);
    int near = any_start(operation), far = any_start(operation);
    prepare(operation, bases, extent(&shape, shape.local_stride),
            extent(&shape, shape.remote_stride));
    issue_strided(operation, trial.local + near, trial.remote + far, &shape, trial.target);
    model_strided(operation, trial.local_model + near, trial.remote_model + far, &shape);
    compare();
  }
  global_free(bases);
}

CASE(strided_put_of_any_shape) { strided_trials(PUT); }
CASE(strided_get_of_any_shape) { strided_trials(GET); }
CASE(strided_accumulate_of_any_shape) { strided_trials(ACC); }

static void shuffle(int *order, int count) {
  for (int i = 0; i < count; i++) {
    int other = below(i + 1);
    order[i] = order[other];
    order[other] = i;
  }
}

/* Each segment has a cell of its own on each side, and the cells come in any order. */
static void vector_trial(Operation operation, char **bases) {
  enum { MOST = 300 };
  int count = 1 + below(3), each = any_size(MOST / 3), cells = count * each;
  int unit = length_unit(operation), cell = 16 * any_size(ROOM / 16 / cells);
  int near[MOST] = {0}, far[MOST] = {0};
  armci_giov_t vectors[3];
  shuffle(near, cells);
  shuffle(far, cells);
  prepare(operation, bases, cells * cell, cells * cell);
  for (int v = 0; v < count; v++) {
    int bytes = below(3) ? unit * any_size(cell / unit) : cell;
    vectors[v] = new_vector(bytes, each);
    for (int i = 0; i < each; i++) {
      int slack = below(cell - bytes + 1) / offset_unit(operation) * offset_unit(operation);
      int local = GUARD + near[v * each + i] * cell;
      int remote = GUARD + far[v * each + i] * cell + slack;
      set_segment(operation, &vectors[v], i, trial.local + local, trial.remote + remote);
      model_row(operation, trial.local_model + local, trial.remote_model + remote, bytes);
    }
  }
  issue_vector(operation, vectors, count, trial.target);
  compare();
}

static void vector_trials(Kind kind) {
  char **bases = global_zeroed(nproc * SLOT);
  for (long round = 0; round < 10 + effort(100, 10000); round++)
    vector_trial(any_operation(kind), bases);
  global_free(bases);
}

CASE(vector_put_of_any_segments) { vector_trials(PUT); }
CASE(vector_get_of_any_segments) { vector_trials(GET); }
CASE(vector_accumulate_of_any_segments) { vector_trials(ACC); }

CASE(vector_accumulate_adds_a_repeated_destination_each_time) {
  char **bases = global_zeroed(nproc * SLOT);
  for (int type = 0; type < ACC_TYPES; type++) {
    Operation operation = any_operation(ACC);
    operation.type = type;
    int unit = element_bytes(type), bytes = unit * (1 + type % 3);
    armci_giov_t vector = new_vector(bytes, 50);
    prepare(operation, bases, 50 * bytes, 8 * unit);
    for (int i = 0; i < 50; i++) {
      int local = GUARD + i * bytes, remote = GUARD + below(5) * unit;
      set_segment(operation, &vector, i, trial.local + local, trial.remote + remote);
      model_row(operation, trial.local_model + local, trial.remote_model + remote, bytes);
    }
    issue_vector(operation, &vector, 1, trial.target);
    compare();
  }
  global_free(bases);
}

CASE(one_vector_spans_allocations) {
  long **arrays[] = {global_zeroed(32), global_zeroed(5 * MIB), global_zeroed(32)};
  long sent[6] = {1, 2, 3, 4, 5, 6}, got[6] = {0};
  for (int step = 0; step < 3; step++) {
    Operation operation = {(Kind[]){PUT, ACC, GET}[step], ARMCI_ACC_LNG, {2}, BLOCKING};
    armci_giov_t vector = new_vector(sizeof(long), 6);
    for (int i = 0; i < 6; i++)
      set_segment(operation, &vector, i, step == 2 ? &got[i] : &sent[i],
                  arrays[i % 3][next] + i / 3);
    issue_vector(operation, &vector, 1, next);
  }
  ARMCI_Barrier();
  for (int i = 0; i < 6; i++) {
    CHECK_EQ(got[i], 3 * sent[i]);
    CHECK_EQ(arrays[i % 3][me][i / 3], 3 * sent[i]);
  }
  for (int i = 0; i < 3; i++)
    global_free(arrays[i]);
}

CASE(zero_counts_move_nothing) {
  char **bases = global_zeroed(nproc * SLOT);
  for (Kind kind = PUT; kind <= ACC; kind++) {
    Operation operation = any_operation(kind);
    prepare(operation, bases, KIB, KIB);
    issue_contiguous(operation, trial.local, trial.remote, 0, trial.target);
    for (int level = 0; level <= 2; level++) {
      Shape shape = {2, {16, 3, 3}, {32, 128}, {48, 256}};
      shape.count[level] = 0;
      issue_strided(operation, trial.local, trial.remote, &shape, trial.target);
    }
    armci_giov_t vectors[] = {new_vector(16, 0), new_vector(0, 1)};
    set_segment(operation, &vectors[1], 0, trial.local, trial.remote);
    issue_vector(operation, vectors, 0, trial.target);
    issue_vector(operation, vectors, 2, trial.target);
    compare();
  }
  global_free(bases);
}

CASE(write_strided_packs_and_read_strided_unpacks) {
  static char packed[SLOT], want[SLOT];
  Operation pack = {.kind = GET}, unpack = {.kind = PUT};
  for (int round = 0; round < 45; round++) {
    Shape shape = any_shape(pack, round % (MAX_LEVELS + 1), 32 * KIB);
    size_t span = extent(&shape, shape.remote_stride) + GUARD, bytes = shape.count[0];
    for (int level = 0; level < shape.levels; bytes *= shape.count[++level])
      shape.local_stride[level] = bytes;
    fill_bytes(trial.local, span);
    memcpy(want, packed, bytes + GUARD);
    armci_write_strided(trial.local, shape.levels, shape.remote_stride, shape.count, packed);
    model_strided(pack, want, trial.local, &shape);
    CHECK_BYTES(packed, want, bytes + GUARD);
    fill_bytes(packed, bytes);
    memcpy(want, trial.local, span);
    armci_read_strided(trial.local, shape.levels, shape.remote_stride, shape.count, packed);
    model_strided(unpack, packed, want, &shape);
    CHECK_BYTES(trial.local, want, span);
  }
}
