/* A small Global Arrays program, in the pattern of a quantum chemistry code.
 *
 * The ranks draw tasks from a shared counter. Each task gets two tiles of a distributed matrix,
 * multiplies them and accumulates the product, so that the tasks together square the matrix. The
 * matrix is the orthonormal sine transform, which is its own inverse, so the answer is the identity.
 *
 * Nothing here names ga-rs: the link line alone decides which ARMCI moves the data. */
#include <ga.h>
#include <macdecls.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>

enum { TILE = 32, TILES = 12, N = TILE * TILES, TASKS = TILES * TILES * TILES };

/* Each rank writes its own block in place. */
static void fill_with_sines(int matrix) {
  int low[2], high[2], width;
  double *block;
  NGA_Distribution(matrix, GA_Nodeid(), low, high);
  if (low[0] >= 0 && low[0] <= high[0]) {
    NGA_Access(matrix, low, high, &block, &width);
    for (int i = low[0]; i <= high[0]; i++)
      for (int j = low[1]; j <= high[1]; j++)
        block[(i - low[0]) * width + j - low[1]] =
            sqrt(2.0 / (N + 1)) * sin(M_PI * (i + 1) * (j + 1) / (N + 1));
    NGA_Release_update(matrix, low, high);
  }
  GA_Sync();
}

static void get_tile(int matrix, int row, int column, double tile[TILE][TILE]) {
  int low[] = {row * TILE, column * TILE}, high[] = {low[0] + TILE - 1, low[1] + TILE - 1};
  NGA_Get(matrix, low, high, tile, (int[]){TILE});
}

static void add_tile(int matrix, int row, int column, double tile[TILE][TILE]) {
  int low[] = {row * TILE, column * TILE}, high[] = {low[0] + TILE - 1, low[1] + TILE - 1};
  NGA_Acc(matrix, low, high, tile, (int[]){TILE}, &(double){1});
}

static void run_task(int task, int matrix, int square) {
  int row = task / (TILES * TILES), column = task / TILES % TILES, inner = task % TILES;
  double left[TILE][TILE], right[TILE][TILE], product[TILE][TILE] = {{0}};
  get_tile(matrix, row, inner, left);
  get_tile(matrix, inner, column, right);
  for (int i = 0; i < TILE; i++)
    for (int k = 0; k < TILE; k++)
      for (int j = 0; j < TILE; j++)
        product[i][j] += left[i][k] * right[k][j];
  add_tile(square, row, column, product);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  GA_Initialize();
  MA_init(C_DBL, 1000000, 1000000);

  int matrix = NGA_Create(C_DBL, 2, (int[]){N, N}, "matrix", NULL);
  int square = GA_Duplicate(matrix, "square");
  int counter = NGA_Create(C_LONG, 1, (int[]){1}, "counter", NULL);
  if (!matrix || !square || !counter)
    GA_Error("cannot create the arrays", 1);
  GA_Zero(square);
  GA_Zero(counter);
  fill_with_sines(matrix);

  double start = MPI_Wtime();
  long done = 0;
  for (long task; (task = NGA_Read_inc(counter, (int[]){0}, 1)) < TASKS; done++)
    run_task(task, matrix, square);
  GA_Sync();
  double seconds = MPI_Wtime() - start;

  GA_Lgop(&done, 1, "+");
  GA_Shift_diagonal(square, &(double){-1});
  double error = sqrt(GA_Ddot(square, square));
  int right = done == TASKS && error < 1e-10;
  if (GA_Nodeid() == 0) {
    printf("Squared a %d x %d matrix in %ld tasks on %d ranks, in %.1f ms.\n", N, N, done,
           GA_Nnodes(), seconds * 1e3);
    printf("Distance from the exact answer: %.1e. The result is %s.\n", error,
           right ? "right" : "WRONG");
  }

  GA_Destroy(counter);
  GA_Destroy(square);
  GA_Destroy(matrix);
  GA_Terminate();
  MPI_Finalize();
  return !right;
}
