/* What the benchmark programs share. Each runs on two ranks as
 *
 *   PROGRAM MILLISECONDS [PATTERN...]
 *
 * It spends about that long on each row that matches a pattern, checks the row's data, and prints
 * "row NAME MICROSECONDS". */
#ifndef TIMING_H
#define TIMING_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
/* Keeps the compiler from merging or dropping repeated copies. */
#define KEEP_MEMORY() __asm__ volatile("" ::: "memory")

extern int me;
extern double milliseconds;

/* `comm` holds the two working ranks. A rank with nothing to do waits in `barrier`. */
void start_timing(int argc, char **argv, MPI_Comm comm, void (*barrier)(void));
/* Whether to run this row. If so, it is the row that `report` and `fail` name. */
bool begin_row(const char *name);
/* Collective. Calls `batch` with growing counts, and returns the slower rank's median seconds for
 * one repetition. `total` receives the number of repetitions, warm-up included. */
double measure(void (*batch)(long count), long *total);
void report(double seconds);
_Noreturn void fail(const char *condition, const char *file, int line);

double now(void);
/* A few microseconds of dependent arithmetic. */
void compute_a_little(void);
/* Arithmetic that calls neither MPI nor ARMCI. */
void compute_for(double seconds);
/* The row "compute": how long 1,000 microseconds of pure computation take. */
void time_computation(void);

/* Zeroed, touched and page-aligned. */
void *allocate(size_t bytes);

#endif
