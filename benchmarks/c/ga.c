/* The Global Arrays rows, on square arrays of doubles. Both ranks work in each. */
#include "timing.h"
#include <armci.h>
#include <ga-mpi.h>
#include <ga.h>
#include <macdecls.h>
#include <stdlib.h>
#include <string.h>

#include "route.h"

enum { N = 1024, TILE = 16, TILES = N / TILE, SCATTERED = 4096, SMALL = 128, BRIEF = 200 };
/* The pattern repeats after PERIOD rows or columns. A LARGE row runs only if it is named in full. */
enum { PERIOD = 17, LARGE = 2048 };

typedef double Formula(int row, int column);

static int a, b, c, side, counter, where[SCATTERED][2];
static double one = 1, values[SCATTERED], dot;

static double pattern(int row, int column) { return (3 * row + 5 * column) % PERIOD - 8; }
static double zero(int row, int column) { return 0 * row * column; }
static double transposed(int row, int column) { return pattern(column, row); }

/* Calls `visit` on each cell of this rank's block, and of `halo` cells around it. */
static void each_cell(int array, int halo, void (*visit)(double *, double), Formula *formula,
                      double scale) {
  int low[2], high[2], extents[2], width;
  double *cells;
  GA_Sync();
  NGA_Distribution(array, me, low, high);
  if (halo)
    NGA_Access_ghosts(array, extents, &cells, &width);
  else
    NGA_Access(array, low, high, &cells, &width);
  for (int i = low[0] - halo; i <= high[0] + halo; i++)
    for (int j = low[1] - halo; j <= high[1] + halo; j++)
      visit(&cells[(i - low[0] + halo) * width + j - low[1] + halo],
            scale * formula((i + side) % side, (j + side) % side));
  halo ? NGA_Release_update_ghosts(array) : NGA_Release_update(array, low, high);
  GA_Sync();
}

static void store(double *cell, double value) { *cell = value; }
static void compare(double *cell, double value) { CHECK(*cell == value); }

static int square(int size, int halo, Formula *formula) {
  int extents[] = {size, size};
  int array = halo ? NGA_Create_ghosts(C_DBL, 2, extents, (int[]){halo, halo}, "halo", NULL)
                   : NGA_Create(C_DBL, 2, extents, "square", NULL);
  CHECK(array);
  each_cell(array, 0, store, formula, 1);
  return array;
}

/* Each ticket gets a tile of `a`, and adds it to the tile of `b` across the diagonal. */
static void tasks(void) {
  double tile[TILE * TILE];
  int width = TILE;
  GA_Zero(counter);
  for (long ticket; (ticket = NGA_Read_inc(counter, (int[]){0}, 1)) < TILES * TILES;) {
    int i = ticket / TILES * TILE, j = ticket % TILES * TILE;
    NGA_Get(a, (int[]){i, j}, (int[]){i + TILE - 1, j + TILE - 1}, tile, &width);
    NGA_Acc(b, (int[]){j, i}, (int[]){j + TILE - 1, i + TILE - 1}, tile, &width, &one);
  }
  GA_Sync();
}

static double mirrored_tiles(int row, int column) {
  return pattern(column / TILE * TILE + row % TILE, row / TILE * TILE + column % TILE);
}

/* One cell in each run of 256, and another for each rank. */
static int scattered_cell(int run, int rank) { return run * 256 + (run * 97 + rank * 31) % 256; }

static double scattered(int row, int column) {
  int cell = row * N + column;
  return cell == scattered_cell(cell / 256, 0) || cell == scattered_cell(cell / 256, 1);
}

static double product(int row, int column) {
  double sum = 0;
  for (int k = 0; k < PERIOD; k++)
    sum += (side - k + PERIOD - 1) / PERIOD * pattern(row, k) * transposed(k, column);
  return sum;
}

static void scatter_acc(void) { NGA_Scatter_acc_flat(b, values, where[0], SCATTERED, &one), GA_Sync(); }
static void transpose(void) { GA_Transpose(a, b); }
static void dgemm(void) { GA_Dgemm('N', 'N', side, side, side, 1, a, c, 0, b); }
static void ghosts(void) { GA_Update_ghosts(a); }
static void dot_product(void) { dot = GA_Ddot(a, c); }

static void create_zero_destroy(void) {
  int array = NGA_Create(C_DBL, 2, (int[]){BRIEF, BRIEF}, "brief", NULL);
  CHECK(array);
  GA_Zero(array);
  GA_Destroy(array);
}

static void check_dot(void) {
  double sum = 0;
  for (int i = 0; i < N * N; i++)
    sum += pattern(i / N, i % N) * transposed(i / N, i % N);
  CHECK(dot == sum);
}

/* `a` holds the pattern and `c` its transpose. `b` starts at zero, and must end as `result`, once
 * for each repetition if the row `adds`. */
static const struct {
  const char *name;
  void (*once)(void);
  int size, halo;
  Formula *result;
  bool adds;
} ROWS[] = {
    {"ga_tasks", tasks, N, 0, mirrored_tiles, true},
    {"ga_scatter_acc", scatter_acc, N, 0, scattered, true},
    {"ga_transpose", transpose, N, 0, transposed, false},
    {"ga_dgemm_128", dgemm, SMALL, 0, product, false},
    {"ga_dgemm_2048", dgemm, LARGE, 0, product, false},
    {"ga_ghosts", ghosts, N, 1, zero, false},
    {"ga_dot", dot_product, N, 0, zero, false},
    {"ga_sync", GA_Sync, N, 0, zero, false},
    {"ga_create_zero_destroy", create_zero_destroy, N, 0, zero, false},
};

static int row;

static void batch(long count) {
  while (count--)
    ROWS[row].once();
}

static void run_row(void) {
  long total;
  side = ROWS[row].size;
  a = square(side, ROWS[row].halo, pattern);
  b = square(side, 0, zero);
  c = square(side, 0, transposed);
  double seconds = measure(batch, &total);
  each_cell(a, ROWS[row].halo, compare, pattern, 1);
  each_cell(b, 0, compare, ROWS[row].result, ROWS[row].adds ? total : 1);
  if (ROWS[row].once == dot_product)
    check_dot();
  report(seconds);
  GA_Destroy(c), GA_Destroy(b), GA_Destroy(a);
}

static bool is_named(char **arguments) {
  while (*arguments && strcmp(*arguments, ROWS[row].name) != 0)
    arguments++;
  return *arguments;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  GA_Initialize();
  CHECK(MA_init(C_DBL, 4 * LARGE * LARGE, N * N));
  start_timing(argc, argv, GA_MPI_Comm(), GA_Sync);
  check_route();
  counter = NGA_Create(C_LONG, 1, (int[]){1}, "counter", NULL);
  for (int i = 0; i < SCATTERED; i++) {
    int cell = scattered_cell(i * 40503 % SCATTERED, me);
    where[i][0] = cell / N, where[i][1] = cell % N, values[i] = 1;
  }
  for (row = 0; row < LENGTH(ROWS); row++)
    if (begin_row(ROWS[row].name) && (ROWS[row].size != LARGE || is_named(argv)))
      run_row();
  GA_Destroy(counter);
  GA_Terminate();
  MPI_Finalize();
  return 0;
}
