/* Global Arrays' collective operations, groups, ghost cells and mirrored arrays. */
#include "arrays.h"

static int inner;

static double left(int row, int column) { return (row + 2 * column) % 7 - 3; }
static double right(int row, int column) { return (3 * row + column) % 5 - 1; }
static double transposed(int row, int column) { return numbered(column, row); }
static double one(int row, int column) { return (void)row, (void)column, 1; }

static double product(int row, int column) {
  double sum = 0;
  for (int k = 0; k < inner; k++)
    sum += left(row, k) * right(k, column);
  return sum;
}

static void multiply(int rows, int shared, int columns) {
  int a = matrix(rows, shared, left), b = matrix(shared, columns, right);
  int c = matrix(rows, columns, numbered);
  inner = shared;
  GA_Dgemm('N', 'N', rows, columns, shared, 2, a, b, 0, c);
  check_matrix(c, 2, product);
  GA_Destroy(a), GA_Destroy(b), GA_Destroy(c);
}

CASE(dgemm) { multiply(70, 53, 64); }

CASE(dgemm_with_ranks_that_own_nothing) {
  multiply(4, 4, 1);
  multiply(4, 4, 4);
}

CASE(transpose_add_and_copy) {
  int a = matrix(40, 57, numbered), b = matrix(57, 40, left), c = GA_Duplicate(b, "copy");
  GA_Transpose(a, b);
  GA_Copy(b, c);
  GA_Add(&(double){2}, b, &(double){3}, c, c);
  check_matrix(c, 5, transposed);
  GA_Destroy(a), GA_Destroy(b), GA_Destroy(c);
}

static void select_extremes(int rows, int columns) {
  int array = matrix(rows, columns, numbered), where[2];
  double value;
  NGA_Select_elem(array, "max", &value, where);
  CHECK_EQ(value, numbered(rows - 1, columns - 1));
  CHECK(where[0] == rows - 1 && where[1] == columns - 1);
  NGA_Select_elem(array, "min", &value, where);
  CHECK_EQ(value, numbered(0, 0));
  CHECK(where[0] == 0 && where[1] == 0);
  GA_Destroy(array);
}

CASE(select_finds_the_extremes) {
  select_extremes(30, 21);
  select_extremes(2, 1);
}

/* The even ranks and the odd ones work at once, on arrays of different sizes. */
static void in_halves(void (*work)(void)) {
  int list[nproc], count = 0;
  for (int rank = me % 2; rank < nproc; rank += 2)
    list[count++] = rank;
  int half = GA_Pgroup_create(list, count);
  GA_Pgroup_set_default(half);
  CHECK_EQ(GA_Nnodes(), count);
  CHECK_EQ(GA_Nodeid(), me / 2);
  work();
  GA_Pgroup_set_default(GA_Pgroup_get_world());
  CHECK(GA_Pgroup_destroy(half));
  GA_Sync();
}

static void multiply_own_size(void) { multiply(20 + me % 2, 31, 18); }
static void select_own_size(void) { select_extremes(9 + me % 2, 12); }

CASE(groups_multiply_at_once) { in_halves(multiply_own_size); }
CASE(groups_select_at_once) { in_halves(select_own_size); }

CASE(ghost_cells_wrap_round) {
  enum { ROWS = 36, COLUMNS = 29, HALO = 2 };
  int array = NGA_Create_ghosts(C_DBL, 2, (int[]){ROWS, COLUMNS}, (int[]){HALO, HALO}, "g", NULL);
  int low[2], high[2], extents[2], width;
  double *cells;
  NGA_Distribution(array, me, low, high);
  for (int round = 1; round <= 3; round++) {
    NGA_Access_ghosts(array, extents, &cells, &width);
    for (int row = low[0]; row <= high[0]; row++)
      for (int column = low[1]; column <= high[1]; column++)
        cells[(row - low[0] + HALO) * width + column - low[1] + HALO] =
            round * numbered(row, column);
    GA_Update_ghosts(array);
    for (int i = 0; i < extents[0]; i++)
      for (int j = 0; j < extents[1]; j++)
        CHECK_EQ(cells[i * width + j], round * numbered((low[0] + i - HALO + ROWS) % ROWS,
                                                        (low[1] + j - HALO + COLUMNS) % COLUMNS));
    NGA_Release_update_ghosts(array);
    GA_Sync();
  }
  GA_Destroy(array);
}

CASE(cluster_queries_agree_with_the_placement) {
  int size = domain_size();
  CHECK_EQ(GA_Cluster_nnodes(), nproc / size);
  CHECK_EQ(GA_Cluster_nodeid(), me / size);
  CHECK_EQ(GA_Cluster_nprocs(me / size), size);
  CHECK_EQ(GA_Cluster_procid(me / size, me % size), me);
}

/* Each domain has a copy of its own until the copies are summed. */
CASE(mirrored_arrays_merge) {
  enum { ROWS = 33, COLUMNS = 26 };
  static double cells[ROWS][COLUMNS];
  int extents[] = {ROWS, COLUMNS}, width = COLUMNS;
  int mirrored = NGA_Create_config(C_DBL, 2, extents, "mirrored", NULL, GA_Pgroup_get_mirror());
  GA_Zero(mirrored);
  for (int row = 0; row < ROWS; row++)
    for (int column = 0; column < COLUMNS; column++)
      cells[row][column] = numbered(row, column);
  NGA_Acc(mirrored, (int[]){0, 0}, (int[]){ROWS - 1, COLUMNS - 1}, cells, &width, &(double){1});
  GA_Sync();
  check_matrix(mirrored, domain_size(), numbered);
  GA_Merge_mirrored(mirrored);
  check_matrix(mirrored, nproc, numbered);
  int spread = matrix(ROWS, COLUMNS, left);
  GA_Copy(mirrored, spread);
  check_matrix(spread, nproc, numbered);
  GA_Destroy(spread), GA_Destroy(mirrored);
}

/* GA_Fill of GA 5.8.2 writes to the first host's copy from every host. */
CASE(mirrored_array_is_filled_as_a_patch) {
  int extents[] = {33, 26};
  int mirrored = NGA_Create_config(C_DBL, 2, extents, "mirrored", NULL, GA_Pgroup_get_mirror());
  NGA_Fill_patch(mirrored, (int[]){0, 0}, (int[]){32, 25}, &(double){3});
  check_matrix(mirrored, 3, one);
  GA_Destroy(mirrored);
}

/* GA 5.8.2 aims this put at a rank that has no block. */
CASE_ON_REQUEST(put_to_a_block_cyclic_array_with_fewer_blocks_than_ranks) {
  static double cells[20][20];
  int array = GA_Create_handle(), width = 20;
  GA_Set_data(array, 2, (int[]){20, 20}, C_DBL);
  GA_Set_block_cyclic(array, (int[]){12, 20});
  CHECK(GA_Allocate(array));
  if (me == 0)
    NGA_Put(array, (int[]){0, 0}, (int[]){19, 19}, cells, &width);
  GA_Sync();
}
