/* The floor between hosts: each ARMCI row as one MPI round trip that carries the row's bytes, already
 * packed, to a rank that does nothing but answer. In the collective rows both ranks send at once. */
#include "rows.h"
#include "timing.h"
#include <string.h>

static Row row;
static char *outgoing, *incoming;
static int request_bytes, reply_bytes;

static bool is_collective(void) {
  return row.kind == DGOP || row.kind == MALLOC || row.kind == SYNC;
}

static void exchange(int sent) {
  MPI_Sendrecv(outgoing, sent, MPI_BYTE, 1 - me, 0, incoming, sent, MPI_BYTE, 1 - me, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void receive(int bytes) {
  MPI_Recv(incoming, bytes, MPI_BYTE, 1 - me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void send(int bytes) { MPI_Send(outgoing, bytes, MPI_BYTE, 1 - me, 0, MPI_COMM_WORLD); }

/* The ranks keep in step, so that each request finds its target waiting for it. */
static void exchange_tiles_and_compute(void) {
  exchange(request_bytes), exchange(SMALL_TILE);
  exchange(request_bytes), exchange(reply_bytes);
  for (int i = 0; i < WORK_PER_TILE; i++)
    compute_a_little();
}

static void batch(long count) {
  for (long i = 0; i < count; i++) {
    if (row.kind == MALLOC)
      exchange(8), memset(incoming, 0, row.columns * sizeof(double));
    if (is_collective())
      exchange(8);
    else if (row.kind == TILES)
      exchange_tiles_and_compute();
    else if (me == 0)
      send(request_bytes), receive(reply_bytes);
    else
      receive(request_bytes), send(reply_bytes);
  }
}

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  start_timing(argc, argv, MPI_COMM_WORLD, barrier);
  outgoing = allocate(CELLS * sizeof(double));
  incoming = allocate(CELLS * sizeof(double));
  for (size_t i = 0; i < CELLS * sizeof(double); i++)
    outgoing[i] = i % 251 + 1;
  for (int i = 0; i < LENGTH(ROWS); i++) {
    row = ROWS[i];
    if (!begin_row(row.name))
      continue;
    int data = is_collective() ? 8 : row.rows * row.columns * sizeof(double);
    int offsets = row.kind == GATHER || row.kind == SCATTER_ACC ? row.rows * sizeof(int) : 0;
    bool is_read = row.kind == GET || row.kind == GATHER || row.kind == NB_GET || row.kind == TILES;
    request_bytes = offsets + (is_read ? 8 : data);
    reply_bytes = is_read ? data : 8;
    int received = me == 0 ? reply_bytes : request_bytes;
    long total;
    memset(incoming, 0, received);
    double seconds = measure(batch, &total);
    CHECK(memcmp(incoming, outgoing, received) == 0);
    report(seconds);
  }
  time_computation();
  MPI_Finalize();
  return 0;
}
