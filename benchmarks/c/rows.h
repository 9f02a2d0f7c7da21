/* The ARMCI rows. Rank 0 works on rank 1's memory, unless the row says that both ranks work. Data are
 * doubles, and each put and accumulate includes its fence. */
#ifndef ROWS_H
#define ROWS_H

enum {
  WIDTH = 1024,       /* of the remote matrix */
  CELLS = 2048 * 1024, /* in it, and in the local buffer */
  IN_FLIGHT = 64,     /* nonblocking operations */
  SMALL_TILE = 1024,  /* bytes */
  WORK_PER_TILE = 4,  /* calls of compute_a_little */
};

typedef enum {
  PUT, GET, ACC, GATHER, SCATTER_ACC, NB_PUT, NB_GET, RMW, LOCK, DGOP, MALLOC, SYNC, TILES
} Kind;

typedef enum {
  ALONE, /* rank 1 waits in the barrier */
  BOTH,  /* both ranks work, on the same cells if the row has any */
  BUSY,  /* one cold operation, while rank 1 computes for 95 ms more */
} Company;

typedef struct {
  const char *name;
  Kind kind;
  int rows, columns; /* dense locally. One row is a contiguous transfer. */
  Company company;
  int other_arrays; /* live meanwhile */
} Row;

#define TRANSFERS(name, kind)                                                                      \
  {name "_8B", kind, 1, 1, ALONE, 0}, {name "_4096B", kind, 1, 512, ALONE, 0},                     \
      {name "_262144B", kind, 1, 32768, ALONE, 0}, {name "_16777216B", kind, 1, CELLS, ALONE, 0}

#define PATCHES(name, kind)                                                                        \
  {name "_16x16", kind, 16, 16, ALONE, 0}, {name "_128x128", kind, 128, 128, ALONE, 0},            \
      {name "_1024x512", kind, 1024, 512, ALONE, 0}, {name "_1024x1", kind, 1024, 1, ALONE, 0}

static const Row ROWS[] = {
    TRANSFERS("put", PUT),
    TRANSFERS("get", GET),
    TRANSFERS("acc", ACC),
    PATCHES("put", PUT),
    PATCHES("get", GET),
    PATCHES("acc", ACC),
    {"gather_4096", GATHER, 4096, 1, ALONE, 0},
    {"scatter_acc_4096", SCATTER_ACC, 4096, 1, ALONE, 0},
    {"nbget_64x1KB", NB_GET, IN_FLIGHT, 128, ALONE, 0},
    {"rmw", RMW, 1, 1, ALONE, 0},
    {"lock", LOCK, 1, 1, ALONE, 0},
    {"contended_rmw", RMW, 1, 1, BOTH, 0},
    {"contended_acc_128x128", ACC, 128, 128, BOTH, 0},
    {"dgop", DGOP, 1, 1, BOTH, 0},
    {"malloc_zero_free_1MB", MALLOC, 1, 131072, BOTH, 0},
    {"sync", SYNC, 1, 1, BOTH, 0},
    {"sync_200_arrays", SYNC, 1, 1, BOTH, 200},
    {"busy_get_4096B", GET, 1, 512, BUSY, 0},
    {"busy_acc_4096B", ACC, 1, 512, BUSY, 0},
    {"busy_rmw", RMW, 1, 1, BUSY, 0},
    /* The geometric means leave these out. */
    {"nbput_64x8B", NB_PUT, IN_FLIGHT, 1, ALONE, 0},
    {"gather_repeated", GATHER, 4096, 1, ALONE, 0},
    {"scatter_acc_repeated", SCATTER_ACC, 4096, 1, ALONE, 0},
    /* As NWChem's CCSD does, each rank gets a small and a large tile of the other's, and computes. */
    {"tile_gets", TILES, 1, 6400, BOTH, 0},
};

#endif
