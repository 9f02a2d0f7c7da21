/* What every case uses: registration, checks, seeded numbers and the job's placement. */
#ifndef CHECK_H
#define CHECK_H

#include <armci.h>
#include <armcix.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef ARMCI_GA_RS
/* Debian's headers lack these. */
int ARMCI_Init_mpi_comm(MPI_Comm comm);
void armci_msg_init(int *argc, char ***argv);
void armci_msg_finalize(void);
#endif

/* What is running when a case starts, and must be again when it returns. */
typedef enum { WITH_LIBRARY, WITH_MPI, WITH_NOTHING } Setting;

void add_case(const char *name, void (*body)(void), Setting setting, bool by_default);

#define REGISTER(name, setting, by_default)                                                        \
  static void case_##name(void);                                                                   \
  __attribute__((constructor)) static void add_##name(void) {                                      \
    add_case(#name, case_##name, setting, by_default);                                             \
  }                                                                                                \
  static void case_##name(void)

#define CASE(name) REGISTER(name, WITH_LIBRARY, true)
#define CASE_BEFORE_INIT(name) REGISTER(name, WITH_MPI, true)
/* These two run only when named. The second starts and ends MPI itself, so it needs its own job. */
#define CASE_ON_REQUEST(name) REGISTER(name, WITH_LIBRARY, false)
#define CASE_BEFORE_MPI(name) REGISTER(name, WITH_NOTHING, false)

/* Each program says how its library starts and ends. */
void start_library(void);
void stop_library(void);

/* Ranks of MPI_COMM_WORLD. `next` and `previous` make a ring. */
extern int me, nproc, next, previous;
void learn_ranks(void);

_Noreturn void fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void check_equal(const char *file, int line, const char *what, long double got, long double want);
void check_bytes(const char *file, int line, const void *got, const void *want, size_t bytes);
void skip_case(const char *need);

#define FAIL(...) fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))
#define CHECK_EQ(got, want) check_equal(__FILE__, __LINE__, #got, got, want)
#define CHECK_BYTES(got, want, bytes) check_bytes(__FILE__, __LINE__, got, want, bytes)
#define OK(call) CHECK_EQ(call, 0)
/* Leaves a case that this job cannot run. All ranks must agree on the condition. */
#define NEEDS(condition)                                                                           \
  if (!(condition))                                                                                \
  return skip_case(#condition)

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
enum { KIB = 1 << 10, MIB = 1 << 20 };

/* A number in [0, limit). The stream depends on the rank, the case and $ARMCI_TEST_SEED. */
long below(long limit);
/* A number in [1, limit], with every power of two about as likely. */
long any_size(long limit);
void seed_case(const char *name);
extern unsigned long seed;

/* How much to do: `full` if $ARMCI_TEST_FULL is set, else `quick`, or a tenth of it across hosts. */
long effort(long quick, long full);

bool same_host(int rank, int other);
bool spans_hosts(void);
bool on_rma_route(void);
/* The number of ranks in each SMP domain that the placement calls for. */
int domain_size(void);
/* Fails unless each target is reached by the route that the placement calls for. */
void check_routes(void);

/* Collective: `bytes` of zeroed global memory on this rank, and every rank's address. */
void *global_zeroed(size_t bytes);
void global_free(void *bases);
void *local_zeroed(size_t bytes);
/* Waits for another rank to write `value`, and calls neither ARMCI nor MPI. */
void spin_until(const int *flag, int value);

/* What this process holds. */
long resident_bytes(void);
int open_descriptors(void);
int mappings(void);
int threads(void);

#endif
