/* Contiguous transfers, single values and read-modify-write. */
#include "model.h"
#include <limits.h>

enum { GUARD = 64 };
static const int sizes[] = {1, 2, 3, 7, 8, 9, 63, 64, 65, 1000, 4096, 8191, 65537, MIB + 13};

CASE(put_lands_in_the_owners_memory) {
  size_t room = MIB + 4 * GUARD;
  char **bases = global_zeroed(room), *source = local_zeroed(room), *want = local_zeroed(room);
  for (int i = 0; i < LENGTH(sizes); i++) {
    int offset = GUARD + i;
    fill_pattern(source + i % 5, sizes[i], me + i);
    OK(ARMCI_Put(source + i % 5, bases[next] + offset, sizes[i], next));
    memset(source, 0, sizes[i]);
    ARMCI_Barrier();
    fill_pattern(want + offset, sizes[i], previous + i);
    CHECK_BYTES(bases[me], want, room);
    ARMCI_Barrier();
  }
  global_free(bases);
  free(source), free(want);
}

CASE(get_reads_what_the_owner_stored) {
  size_t room = MIB + 4 * GUARD;
  char **bases = global_zeroed(room), *theirs = local_zeroed(room);
  char *got = local_zeroed(room), *want = local_zeroed(room);
  fill_pattern(bases[me], room, me);
  ARMCI_Barrier();
  for (int target = 0; target < nproc; target++) {
    fill_pattern(theirs, room, target);
    for (int i = 0; i < LENGTH(sizes); i++) {
      OK(ARMCI_Get(bases[target] + i, got + GUARD + i % 3, sizes[i], target));
      memcpy(want + GUARD + i % 3, theirs + i, sizes[i]);
      CHECK_BYTES(got, want, sizes[i] + 2 * GUARD);
    }
  }
  global_free(bases);
  free(theirs), free(got), free(want);
}

static void accumulate_and_compare(char *remote, int type, int elements, int offset) {
  Operation operation = any_operation(ACC);
  operation.type = type;
  int bytes = elements * element_bytes(type), room = bytes + 2 * GUARD;
  char *source = local_zeroed(room), *got = local_zeroed(room), *want = local_zeroed(room);
  fill_bytes(want, room);
  fill_numbers(type, want + offset, bytes);
  fill_numbers(type, source + offset % 16, bytes);
  OK(ARMCI_Put(want, remote, room, next));
  issue_contiguous(operation, source + offset % 16, remote + offset, bytes, next);
  model_row(operation, source + offset % 16, want + offset, bytes);
  OK(ARMCI_Get(remote, got, room, next));
  CHECK_BYTES(got, want, room);
  free(source), free(got), free(want);
}

/* The lengths lie around those of SIMD registers, and a double complex is only 8-aligned. */
CASE(accumulate_scales_every_type) {
  static const int lengths[] = {1, 2, 3, 4, 7, 8, 15, 16, 17, 33, 127, 1025, 40001};
  char **bases = global_zeroed(MIB);
  for (int type = 0; type < ACC_TYPES; type++)
    for (int i = 0; i < LENGTH(lengths); i++)
      accumulate_and_compare(bases[next], type, lengths[i], (1 + i % 7) * part_bytes(type));
  global_free(bases);
}

CASE(accumulate_at_odd_addresses) {
  char **bases = global_zeroed(64 * KIB);
  for (int type = 0; type < ACC_TYPES; type++)
    for (int offset = 1; offset < 8; offset += 2)
      accumulate_and_compare(bases[next], type, any_size(2000), offset);
  global_free(bases);
}

CASE(accumulate_keeps_fractions_and_all_64_bits) {
  struct Cells {
    long whole;
    double fraction;
  } **bases = global_zeroed(sizeof **bases);
  long whole = (1L << 53) + 1, three = 3;
  double fraction = 1 + 0x1p-40, quarter = 0.25;
  OK(ARMCI_Acc(ARMCI_ACC_LNG, &three, &whole, &bases[next]->whole, sizeof whole, next));
  OK(ARMCI_Acc(ARMCI_ACC_DBL, &quarter, &fraction, &bases[next]->fraction, sizeof fraction, next));
  ARMCI_Barrier();
  CHECK_EQ(bases[me]->whole, 3 * whole);
  CHECK_EQ(bases[me]->fraction, fraction / 4);
  global_free(bases);
}

typedef struct {
  int i;
  float f;
  long l;
  double d;
} Values;

static Values values_of(int rank) {
  return (Values){INT_MIN + rank, rank + 0.5f, LONG_MAX - rank, rank - 1e-9};
}

CASE(single_values) {
  Values **bases = global_zeroed(2 * sizeof(Values)), *to = bases[next], mine = values_of(me);
  armci_hdl_t handle;
  OK(ARMCI_PutValueInt(mine.i, &to->i, next));
  OK(ARMCI_PutValueFloat(mine.f, &to->f, next));
  OK(ARMCI_PutValueLong(mine.l, &to->l, next));
  OK(ARMCI_PutValueDouble(mine.d, &to->d, next));
  CHECK_EQ(ARMCI_GetValueInt(&to->i, next), mine.i);
  CHECK_EQ(ARMCI_GetValueFloat(&to->f, next), mine.f);
  CHECK_EQ(ARMCI_GetValueLong(&to->l, next), mine.l);
  CHECK_EQ(ARMCI_GetValueDouble(&to->d, next), mine.d);
  ARMCI_INIT_HANDLE(&handle);
  OK(ARMCI_NbPutValueInt(mine.i, &to[1].i, next, &handle));
  OK(ARMCI_NbPutValueFloat(mine.f, &to[1].f, next, &handle));
  OK(ARMCI_NbPutValueLong(mine.l, &to[1].l, next, &handle));
  OK(ARMCI_NbPutValueDouble(mine.d, &to[1].d, next, &handle));
  OK(ARMCI_Wait(&handle));
  ARMCI_Barrier();
  Values want[] = {values_of(previous), values_of(previous)};
  CHECK_BYTES(bases[me], want, sizeof want);
  global_free(bases);
}

CASE(fetch_add_and_swap_return_the_old_value) {
  struct Cells {
    int narrow, guard;
    long wide;
  } **bases = global_zeroed(sizeof **bases), *cells = bases[next];
  int narrow[2] = {41, 77};
  long wide = 1L << 40;
  OK(ARMCI_Rmw(ARMCI_SWAP, narrow, &cells->narrow, 999, next));
  CHECK_EQ(narrow[0], 0);
  OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD, narrow, &cells->narrow, -50, next));
  CHECK_EQ(narrow[0], 41);
  CHECK_EQ(narrow[1], 77);
  OK(ARMCI_Rmw(ARMCI_SWAP_LONG, &wide, &cells->wide, 999, next));
  CHECK_EQ(wide, 0);
  OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &wide, &cells->wide, -3, next));
  CHECK_EQ(wide, 1L << 40);
  ARMCI_Barrier();
  struct Cells want = {-9, 0, (1L << 40) - 3};
  CHECK_BYTES(bases[me], &want, sizeof want);
  global_free(bases);
}

CASE(copy_is_local) {
  char from[100], to[101] = {0};
  fill_pattern(from, sizeof from, 5);
  ARMCI_Copy(from, to, sizeof from);
  check_pattern(to, sizeof from, 5);
  CHECK_EQ(to[100], 0);
}
