/* Global Arrays' one-sided operations. */
#include "arrays.h"

enum { ROWS = 61, COLUMNS = 47 };

CASE(put_get_and_accumulate_patches) {
  static double cells[ROWS][COLUMNS], added[ROWS][COLUMNS];
  int array = matrix(ROWS, COLUMNS, numbered), width = COLUMNS, last[] = {ROWS - 1, COLUMNS - 1};
  check_matrix(array, 1, numbered);
  GA_Sync();
  for (int round = 0; round < 30; round++) {
    int low[] = {below(ROWS), below(COLUMNS)};
    int high[] = {low[0] + below(ROWS - low[0]), low[1] + below(COLUMNS - low[1])};
    double scale = round - 9;
    for (int row = low[0]; row <= high[0]; row++)
      for (int column = low[1]; column <= high[1]; column++)
        added[row][column] += scale * (cells[row][column] = below(100));
    NGA_Acc(array, low, high, &cells[low[0]][low[1]], &width, &scale);
  }
  GA_Sync();
  GA_Dgop(&added[0][0], ROWS * COLUMNS, "+");
  NGA_Get(array, (int[]){0, 0}, last, cells, &width);
  for (int row = 0; row < ROWS; row++)
    for (int column = 0; column < COLUMNS; column++)
      CHECK_EQ(cells[row][column], numbered(row, column) + added[row][column]);
  GA_Destroy(array);
}

CASE(complex_accumulate_in_four_dimensions) {
  enum { CELLS = 5 * 4 * 3 * 7 };
  int extents[] = {5, 4, 3, 7}, first[4] = {0}, last[] = {4, 3, 2, 6};
  int array = NGA_Create(C_DCPL, 4, extents, "complex", NULL);
  DoubleComplex cells[CELLS], scale = {2, 1};
  GA_Zero(array);
  for (int i = 0; i < CELLS; i++)
    cells[i] = (DoubleComplex){i, 3};
  NGA_Acc(array, first, last, cells, extents + 1, &scale);
  GA_Sync();
  NGA_Get(array, first, last, cells, extents + 1);
  for (int i = 0; i < CELLS; i++) {
    CHECK_EQ(cells[i].real, nproc * (2 * i - 3));
    CHECK_EQ(cells[i].imag, nproc * (i + 6));
  }
  GA_Destroy(array);
}

CASE(nonblocking_gets) {
  static double cells[ROWS][COLUMNS];
  int array = matrix(ROWS, COLUMNS, numbered), width = COLUMNS;
  ga_nbhdl_t handles[ROWS];
  for (int row = 0; row < ROWS; row++)
    NGA_NbGet(array, (int[]){row, 0}, (int[]){row, COLUMNS - 1}, cells[row], &width, &handles[row]);
  for (int row = ROWS - 1; row >= 0; row--) {
    NGA_NbWait(&handles[row]);
    for (int column = 0; column < COLUMNS; column++)
      CHECK_EQ(cells[row][column], numbered(row, column));
  }
  GA_Destroy(array);
}

/* The ranks deal out the cells, scatter to their own, and then all add to and gather every cell. */
static void scatter_and_gather(int rows, int columns) {
  int array = matrix(rows, columns, numbered), cells = rows * columns, mine = 0;
  int where[cells][2];
  double values[cells], one = 1;
  for (int i = cells - 1 - me; i >= 0; i -= nproc, mine++) {
    where[mine][0] = i / columns, where[mine][1] = i % columns;
    values[mine] = 2 * numbered(i / columns, i % columns);
  }
  if (mine > 0)
    NGA_Scatter_flat(array, values, where[0], mine);
  GA_Sync();
  for (int i = 0; i < cells; i++) {
    where[i][0] = i % rows, where[i][1] = i / rows;
    values[i] = numbered(i % rows, i / rows);
  }
  NGA_Scatter_acc_flat(array, values, where[0], cells, &one);
  GA_Sync();
  NGA_Gather_flat(array, values, where[0], cells);
  for (int i = 0; i < cells; i++)
    CHECK_EQ(values[i], (2 + nproc) * numbered(i % rows, i / rows));
  GA_Destroy(array);
}

CASE(scatter_and_gather) { scatter_and_gather(ROWS, COLUMNS); }

CASE(scatter_and_gather_with_ranks_that_own_nothing) {
  scatter_and_gather(1, 1);
  scatter_and_gather(4, 1);
  scatter_and_gather(4, 4);
}

CASE(read_inc_deals_each_ticket_once) {
  enum { TICKETS = 200 };
  int counter = NGA_Create(C_LONG, 1, (int[]){1}, "counter", NULL);
  long drawn[TICKETS] = {0};
  GA_Zero(counter);
  for (long ticket; (ticket = NGA_Read_inc(counter, (int[]){0}, 1)) < TICKETS;)
    drawn[ticket]++;
  GA_Lgop(drawn, TICKETS, "+");
  for (int ticket = 0; ticket < TICKETS; ticket++)
    CHECK_EQ(drawn[ticket], 1);
  GA_Destroy(counter);
}

CASE(mutexes_guard_a_read_and_a_write) {
  int array = NGA_Create(C_INT, 1, (int[]){3}, "counts", NULL), value, width = 1;
  GA_Zero(array);
  CHECK(GA_Create_mutexes(3));
  for (int round = 0; round < 60; round++) {
    int cell = round % 3;
    GA_Lock(cell);
    NGA_Get(array, &cell, &cell, &value, &width);
    value++;
    NGA_Put(array, &cell, &cell, &value, &width);
    GA_Unlock(cell);
  }
  GA_Sync();
  CHECK_EQ(GA_Idot(array, array), 3 * (20 * nproc) * (20 * nproc));
  CHECK(GA_Destroy_mutexes());
  GA_Destroy(array);
}

CASE(two_mutexes_are_held_at_once) {
  int array = NGA_Create(C_INT, 1, (int[]){1}, "count", NULL), cell = 0, width = 1, value;
  GA_Zero(array);
  CHECK(GA_Create_mutexes(2));
  for (int round = 0; round < 20; round++) {
    GA_Lock(0);
    GA_Lock(1);
    NGA_Get(array, &cell, &cell, &value, &width);
    GA_Unlock(1);
    value++;
    NGA_Put(array, &cell, &cell, &value, &width);
    GA_Unlock(0);
  }
  GA_Sync();
  NGA_Get(array, &cell, &cell, &value, &width);
  CHECK_EQ(value, 20 * nproc);
  CHECK(GA_Destroy_mutexes());
  GA_Destroy(array);
}

CASE_ON_REQUEST(half_gibibyte_array_is_filled_and_summed) {
  int array = NGA_Create(C_DBL, 2, (int[]){8192, 8192}, "large", NULL);
  CHECK(array);
  GA_Fill(array, &(double){3});
  CHECK_EQ(GA_Ddot(array, array), 9.0 * 8192 * 8192);
  GA_Destroy(array);
}
