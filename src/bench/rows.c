/* Turns the benchmark program benchmarks/c/armci.c into a function that reports to mod.rs. */
#include "rows.h"
#include "timing.h"
#include <armcix.h>

void ga_rs_bench_begins(const char *route);
void ga_rs_bench_measured(const char *name, size_t bytes, double seconds);

/* The bytes that one repetition of a row moves, or 0 if it is not about moving bytes. */
static size_t bytes_of(Row row) { return row.kind <= NB_GET ? row.rows * row.columns * sizeof(double) : 0; }

const char *ga_rs_bench_row(int index) { return index < LENGTH(ROWS) ? ROWS[index].name : NULL; }

/* The command has its own main, starts and ends MPI, and prints the results. Defining ROUTE_H keeps
 * route.h out, so that check_route can be replaced. */
#define main ga_rs_bench_run
#define MPI_Init(argc, argv) (void)0
#define MPI_Finalize() (void)0
#define ROUTE_H
#define check_route() ga_rs_bench_begins(ARMCIX_Route(1 - me))
#define report(seconds) ga_rs_bench_measured(row.name, bytes_of(row), seconds)
#define time_computation() (void)0
#include "armci.c"
