/* The ARMCI rows, for any ARMCI, or with -DFLOOR for bare shared memory. */
#include "rows.h"
#include "timing.h"
#include <stdlib.h>
#include <string.h>
#ifdef FLOOR
#include "floor.h"
#else
#include <armci.h>
#include <message.h>
#endif
#include "route.h"
#include "workers.h"

enum { OWNER = 1, SCATTERED = 4096, MOST_ARRAYS = 200 };

static Row row;
static double *matrix[2], *local, two = 2;
static void *near[SCATTERED], *far[SCATTERED];
static long ticket_sum;

static double value(long index) { return index % 251 + 1; }
static bool is_read(void) {
  return row.kind == GET || row.kind == GATHER || row.kind == NB_GET || row.kind == TILES;
}
static bool is_scattered(void) { return row.kind == GATHER || row.kind == SCATTER_ACC; }

/* Where a row of the local buffer lies in the matrix. Scattered cells are in no order, over the
 * first 1,024 rows. They are distinct, or else drawn from a quarter as many. */
static long remote_index(long line) {
  if (strstr(row.name, "repeated"))
    line = ((line * line * 2654435761u) >> 16) % (SCATTERED / 4);
  return is_scattered() ? line * 40503 % SCATTERED * 256 + line * 97 % 256 : line * WIDTH;
}

static long span(void) {
  return is_scattered() ? SCATTERED * 256 : (row.rows - 1) * WIDTH + row.columns;
}

static void issue_many_then_wait(double *remote, int bytes) {
  armci_hdl_t handles[IN_FLIGHT];
  for (int i = 0; i < IN_FLIGHT; i++) {
    ARMCI_INIT_HANDLE(&handles[i]);
    if (row.kind == NB_GET)
      ARMCI_NbGet(remote + i * WIDTH, local + i * row.columns, bytes, OWNER, &handles[i]);
    else
      ARMCI_NbPut(local + i * row.columns, remote + i * WIDTH, bytes, OWNER, &handles[i]);
  }
  for (int i = 0; i < IN_FLIGHT; i++)
    ARMCI_Wait(&handles[i]);
}

static void get_and_wait(int bytes) {
  armci_hdl_t handle;
  ARMCI_INIT_HANDLE(&handle);
  ARMCI_NbGet(matrix[1 - me], local, bytes, 1 - me, &handle);
  ARMCI_Wait(&handle);
}

static void get_tiles_and_compute(int bytes) {
  get_and_wait(SMALL_TILE);
  get_and_wait(bytes);
  for (int i = 0; i < WORK_PER_TILE; i++)
    compute_a_little();
}

static void malloc_zero_free(int bytes) {
  void *bases[2];
  CHECK(ARMCI_Malloc(bases, bytes) == 0);
  memset(bases[me], 0, bytes);
  KEEP_MEMORY();
  CHECK(ARMCI_Free(bases[me]) == 0);
}

#define REPEAT(...)                                                                                \
  for (long i = 0; i < count; i++) {                                                               \
    __VA_ARGS__;                                                                                   \
    KEEP_MEMORY();                                                                                 \
  }                                                                                                \
  return

static void contiguous(long count) {
  double *remote = matrix[OWNER];
  int bytes = row.columns * sizeof(double);
  if (row.kind == PUT) {
    REPEAT(ARMCI_Put(local, remote, bytes, OWNER), ARMCI_Fence(OWNER));
  } else if (row.kind == GET) {
    REPEAT(ARMCI_Get(remote, local, bytes, OWNER));
  }
  REPEAT(ARMCI_Acc(ARMCI_ACC_DBL, &two, local, remote, bytes, OWNER), ARMCI_Fence(OWNER));
}

static void strided(long count) {
  double *remote = matrix[OWNER];
  int shape[] = {row.columns * sizeof(double), row.rows}, dense[] = {shape[0]};
  int wide[] = {WIDTH * sizeof(double)};
  if (row.kind == PUT) {
    REPEAT(ARMCI_PutS(local, dense, remote, wide, shape, 1, OWNER), ARMCI_Fence(OWNER));
  } else if (row.kind == GET) {
    REPEAT(ARMCI_GetS(remote, wide, local, dense, shape, 1, OWNER));
  }
  REPEAT(ARMCI_AccS(ARMCI_ACC_DBL, &two, local, dense, remote, wide, shape, 1, OWNER),
         ARMCI_Fence(OWNER));
}

static void batch(long count) {
  int bytes = row.columns * sizeof(double), other = 1 - me;
  armci_giov_t vector = {.src_ptr_array = is_read() ? far : near,
                         .dst_ptr_array = is_read() ? near : far,
                         .bytes = bytes,
                         .ptr_array_len = SCATTERED};
  long ticket;
  double sum;
  if (me == OWNER && row.company != BOTH)
    return;
  switch (row.kind) {
  case GATHER:
    REPEAT(ARMCI_GetV(&vector, 1, OWNER));
  case SCATTER_ACC:
    REPEAT(ARMCI_AccV(ARMCI_ACC_DBL, &two, &vector, 1, OWNER), ARMCI_Fence(OWNER));
  case NB_GET:
    REPEAT(issue_many_then_wait(matrix[OWNER], bytes));
  case NB_PUT:
    REPEAT(issue_many_then_wait(matrix[OWNER], bytes), ARMCI_Fence(OWNER));
  case RMW:
    REPEAT(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &ticket, matrix[OWNER], 1, OWNER),
           ticket_sum += ticket);
  case LOCK:
    REPEAT(ARMCI_Lock(0, OWNER), ARMCI_Unlock(0, OWNER));
  case DGOP:
    REPEAT(sum = i + me, armci_msg_dgop(&sum, 1, "+"), CHECK(sum == 2 * i + 1));
  case MALLOC:
    REPEAT(malloc_zero_free(bytes));
  case TILES:
    REPEAT(get_tiles_and_compute(bytes));
  case SYNC:
    REPEAT(local[0]++, ARMCI_Put(local, matrix[other], bytes, other), ARMCI_AllFence(),
           armci_msg_barrier());
  default:
    row.rows == 1 ? contiguous(count) : strided(count);
  }
}

static double measure_while_busy(long *total) {
  double seconds = 0;
  *total = 1 + milliseconds / 25;
  for (long sample = 0; sample < *total; sample++) {
    ARMCI_Barrier();
    compute_for(me == OWNER ? 0.1 : 0.005);
    double start = now();
    batch(1);
    seconds += now() - start;
  }
  ARMCI_Barrier();
  return seconds / *total;
}

static void prepare(void) {
  for (long i = 0; i < span(); i++)
    matrix[me][i] = is_read() ? value(i) : 0;
  for (long i = 0; i < row.rows * row.columns; i++)
    local[i] = is_read() ? 0 : value(i);
  for (int i = 0; is_scattered() && i < SCATTERED; i++)
    near[i] = local + i, far[i] = matrix[OWNER] + remote_index(i);
  ticket_sum = 0;
}

/* `done` operations have run, on all ranks together. */
static void check_data(long done, MPI_Comm comm) {
  bool is_put = row.kind == PUT || row.kind == NB_PUT;
  bool is_write = is_put || row.kind == ACC || row.kind == SCATTER_ACC;
  for (long line = 0, i = 0; line < row.rows; line++)
    for (long column = 0; column < row.columns; column++, i++) {
      long at = remote_index(line) + column;
      if (is_read() && me != OWNER)
        CHECK(local[i] == value(at));
      if (is_write && me == OWNER)
        matrix[me][at] -= value(i) * (is_put ? 1 : 2 * done);
    }
  for (long i = 0; is_write && i < span(); i++)
    CHECK(matrix[me][i] == 0);
  if (row.kind == SYNC)
    CHECK(matrix[me][0] == local[0]);
  MPI_Allreduce(MPI_IN_PLACE, &ticket_sum, 1, MPI_LONG, MPI_SUM, comm);
  if (row.kind == RMW)
    CHECK(ticket_sum == done * (done - 1) / 2);
}

static void run_row(MPI_Comm comm) {
  void *others[MOST_ARRAYS][2];
  long total;
  for (int i = 0; i < row.other_arrays; i++)
    CHECK(ARMCI_Malloc(others[i], 1024) == 0);
  if (row.kind == LOCK)
    CHECK(ARMCI_Create_mutexes(1) == 0);
  prepare();
  double seconds = row.company == BUSY ? measure_while_busy(&total) : measure(batch, &total);
  check_data(row.company == BOTH ? 2 * total : total, comm);
  report(seconds);
  if (row.kind == LOCK)
    ARMCI_Destroy_mutexes();
  for (int i = row.other_arrays - 1; i >= 0; i--)
    ARMCI_Free(others[i][me]);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  ARMCI_Init();
  MPI_Comm comm = working_ranks();
  start_timing(argc, argv, comm, ARMCI_Barrier);
  check_route();
  local = allocate(CELLS * sizeof(double));
  CHECK(ARMCI_Malloc((void **)matrix, CELLS * sizeof(double)) == 0);
  for (int i = 0; i < LENGTH(ROWS); i++) {
    row = ROWS[i];
    if (begin_row(row.name))
      run_row(comm);
  }
  time_computation();
  ARMCI_Free(matrix[me]);
  ARMCI_Finalize();
  MPI_Finalize();
  return 0;
}
