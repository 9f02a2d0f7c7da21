/* Starts Global Arrays as its applications do, and makes and checks matrices. */
#include "arrays.h"

void start_library(void) {
  GA_Initialize();
  CHECK(MA_init(C_DBL, 4 * MIB, 4 * MIB));
}

void stop_library(void) { GA_Terminate(); }

double numbered(int row, int column) { return 1000 * row + column + 1; }

int matrix(int rows, int columns, Formula *formula) {
  int array = NGA_Create(C_DBL, 2, (int[]){rows, columns}, "matrix", NULL);
  CHECK(array);
  if (GA_Nodeid() == 0) {
    double *cells = local_zeroed(rows * columns * sizeof *cells);
    for (int i = 0; i < rows * columns; i++)
      cells[i] = formula(i / columns, i % columns);
    NGA_Put(array, (int[]){0, 0}, (int[]){rows - 1, columns - 1}, cells, &columns);
    free(cells);
  }
  GA_Sync();
  return array;
}

void check_matrix(int array, double scale, Formula *formula) {
  int type, dimensions, extents[2];
  NGA_Inquire(array, &type, &dimensions, extents);
  int rows = extents[0], columns = extents[1];
  double *cells = local_zeroed(rows * columns * sizeof *cells);
  NGA_Get(array, (int[]){0, 0}, (int[]){rows - 1, columns - 1}, cells, &columns);
  for (int i = 0; i < rows * columns; i++)
    CHECK_EQ(cells[i], scale * formula(i / columns, i % columns));
  free(cells);
}
