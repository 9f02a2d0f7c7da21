/* Local buffers that lie in global memory, or overlap the remote ones. */
#include "model.h"

enum { ROOM = 96 * KIB, WHOLE = 2 * ROOM };

CASE(local_buffer_inside_the_same_allocation) {
  long **bases = global_zeroed(3 * ROOM), cells = ROOM / sizeof(long), two = 2;
  long *source = bases[me], *landing = bases[me] + cells, *fetched = bases[me] + 2 * cells;
  for (long i = 0; i < cells; i++)
    source[i] = i + me;
  OK(ARMCI_Put(source, bases[next] + cells, ROOM, next));
  OK(ARMCI_Acc(ARMCI_ACC_LNG, &two, source, bases[next] + cells, ROOM, next));
  OK(ARMCI_Get(bases[next] + cells, fetched, ROOM, next));
  ARMCI_Barrier();
  for (long i = 0; i < cells; i++) {
    CHECK_EQ(landing[i], 3 * (i + previous));
    CHECK_EQ(fetched[i], 3 * (i + me));
  }
  global_free(bases);
}

typedef enum { CONTIGUOUS, STRIDED, VECTOR } Form;

/* The model reads from a copy made beforehand, and writes to another. */
static void overlap_trials(Form form) {
  static char before[WHOLE], want[WHOLE];
  char **bases = global_zeroed(WHOLE), *memory = bases[me];
  for (int round = 0; round < 36; round++) {
    Operation operation = any_operation(round % 3);
    Shape shape = any_shape(operation, form == CONTIGUOUS ? 0 : form == VECTOR ? 1 : 2, ROOM);
    int unit = offset_unit(operation);
    int shift = unit * (any_size(extent(&shape, shape.local_stride) / unit) - below(2));
    int near = below(2) ? shift : 0, far = shift - near;
    fill_for(operation, memory, WHOLE);
    memcpy(before, memory, WHOLE);
    memcpy(want, memory, WHOLE);
    bool get = operation.kind == GET;
    model_strided(operation, (get ? want : before) + near, (get ? before : want) + far, &shape);
    if (form == CONTIGUOUS) {
      issue_contiguous(operation, memory + near, memory + far, shape.count[0], me);
    } else if (form == STRIDED) {
      issue_strided(operation, memory + near, memory + far, &shape, me);
    } else {
      armci_giov_t vector = new_vector(shape.count[0], shape.count[1]);
      for (int i = 0; i < shape.count[1]; i++)
        set_segment(operation, &vector, i, memory + near + i * shape.local_stride[0],
                    memory + far + i * shape.remote_stride[0]);
      issue_vector(operation, &vector, 1, me);
    }
    ARMCI_Fence(me);
    CHECK_BYTES(memory, want, WHOLE);
  }
  global_free(bases);
}

CASE(overlapping_contiguous_reads_its_source_first) { overlap_trials(CONTIGUOUS); }
CASE(overlapping_strided_reads_its_source_first) { overlap_trials(STRIDED); }
CASE(overlapping_vector_reads_its_source_first) { overlap_trials(VECTOR); }

/* Moves the first of three cells to the second, and the second to the third. */
static void shift_cells(Kind kind, long *cells[3], int descriptors, int target) {
  void *from[] = {cells[0], cells[1]}, *to[] = {cells[1], cells[2]};
  armci_giov_t vectors[] = {{from, to, sizeof(long), 3 - descriptors},
                            {from + 1, to + 1, sizeof(long), 1}};
  long one = 1;
  for (int i = 0; i < 3; i++)
    OK(ARMCI_PutValueLong(i + 1, cells[i], target));
  ARMCI_Fence(target);
  OK(kind == PUT   ? ARMCI_PutV(vectors, descriptors, target)
     : kind == GET ? ARMCI_GetV(vectors, descriptors, target)
                   : ARMCI_AccV(ARMCI_ACC_LNG, &one, vectors, descriptors, target));
  CHECK_EQ(ARMCI_GetValueLong(cells[0], target), 1);
  CHECK_EQ(ARMCI_GetValueLong(cells[1], target), kind == ACC ? 3 : 1);
  CHECK_EQ(ARMCI_GetValueLong(cells[2], target), kind == ACC ? 5 : 2);
}

CASE_ON_REQUEST(vector_reads_every_source_before_it_writes_any) {
  long **first = global_zeroed(3 * sizeof(long)), **second = global_zeroed(sizeof(long));
  for (int turn = 0; turn < 2; turn++) {
    int target = turn == 1 && same_host(me, next) && me == 0 ? next : me;
    for (int round = 0; round < 12 && (turn == 0 || me == 0); round++) {
      long *last = round % 2 ? second[target] : first[target] + 2;
      shift_cells(round / 4, (long *[]){first[target], first[target] + 1, last}, 1 + round / 2 % 2,
                  target);
    }
    ARMCI_Barrier();
  }
  global_free(first), global_free(second);
}
