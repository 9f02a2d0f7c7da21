/* Hands arrays of several layouts to the kernels of examples/rust-kernel, on three ranks. */
#include <ga.h>
#include <macdecls.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int add_ones(int array, int times, void (*in_turn)(void));

#define CHECK(condition) ((condition) ? 0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1), 0))
enum { ROWS = 9, COLUMNS = 7, TIMES = 2 };

static void nothing(void) {}

static int described(int type, int axes) {
  int array = NGA_Create_handle();
  NGA_Set_data(array, axes, (int[]){ROWS, COLUMNS}, type);
  return array;
}

/* Each element starts with a value of its own, and must gain what each rank of the group adds. */
static void check_wrapped(int array) {
  /* Global Arrays can lay out ghost cells only for the default group. */
  if (GA_Get_pgroup(array) > 0)
    GA_Pgroup_set_default(GA_Get_pgroup(array));
  CHECK(GA_Allocate(array));
  GA_Pgroup_set_default(GA_Pgroup_get_world());
  int group = GA_Get_pgroup(array), first[] = {0, 0}, last[] = {ROWS - 1, COLUMNS - 1}, ld = COLUMNS;
  double values[ROWS * COLUMNS];
  for (int i = 0; i < ROWS * COLUMNS; i++)
    values[i] = 100 * i;
  NGA_Put(array, first, last, values, &ld);
  GA_Pgroup_sync(group);
  /* A mask that only some ranks kept would hang the next collective call. */
  GA_Mask_sync(0, 0);
  CHECK(add_ones(array, TIMES, nothing) == 0);
  if (group <= 0)
    GA_Scale(array, &(double){1});
  GA_Pgroup_sync(group);
  NGA_Get(array, first, last, values, &ld);
  for (int i = 0; i < ROWS * COLUMNS; i++)
    CHECK(values[i] == 100 * i + TIMES * GA_Pgroup_nnodes(group));
  GA_Destroy(array);
}

static void check_refused(int array) {
  CHECK(GA_Allocate(array) && add_ones(array, 1, nothing) == 1);
  GA_Destroy(array);
}

int main(void) {
  MPI_Init(NULL, NULL);
  CHECK(add_ones(0, 1, nothing) == 1);
  GA_Initialize();
  CHECK(MA_init(C_DBL, 10000, 10000) && add_ones(12345, 1, nothing) == 1);
  check_wrapped(described(C_DBL, 2));

  int ghosted = described(C_DBL, 2);
  NGA_Set_ghosts(ghosted, (int[]){1, 2});
  check_wrapped(ghosted);

  int uneven = described(C_DBL, 2);
  NGA_Set_irreg_distr(uneven, (int[]){0, 0, 5}, (int[]){1, 2});
  check_wrapped(uneven);

  int restricted = described(C_DBL, 2);
  NGA_Set_restricted(restricted, (int[]){2, 1}, 2);
  check_wrapped(restricted);

  int pair = GA_Pgroup_create((int[]){1, 2}, 2);
  if (GA_Nodeid() != 0) {
    int on_pair = described(C_DBL, 2);
    NGA_Set_pgroup(on_pair, pair);
    NGA_Set_ghosts(on_pair, (int[]){1, 1});
    check_wrapped(on_pair);
  }

  check_refused(described(C_FLOAT, 2));
  check_refused(described(C_DBL, 1));
  int cyclic = described(C_DBL, 2);
  NGA_Set_block_cyclic(cyclic, (int[]){2, 2});
  check_refused(cyclic);
  GA_Terminate();
  return MPI_Finalize();
}
