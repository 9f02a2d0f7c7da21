/* How much memory the library holds beyond what the program asked for. */
#include "check.h"
#include <dirent.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* For MPI's buffers, the library's tables, and rounding to whole runs of pages. */
enum { SLACK = 12 * MIB };

static long status_bytes(const char *field) {
  char line[256];
  FILE *file = fopen("/proc/self/status", "r");
  do
    CHECK(fgets(line, sizeof line, file));
  while (strncmp(line, field, strlen(field)) != 0);
  fclose(file);
  return atol(line + strlen(field)) * KIB;
}

/* The pages of the library's open memfds, whether or not this process has them mapped. */
static long memfd_bytes(void) {
  long bytes = 0;
  DIR *folder = opendir("/proc/self/fd");
  for (struct dirent *entry; (entry = readdir(folder));) {
    char target[64] = "";
    struct stat file;
    if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
        strstr(target, "memfd:ga-rs") && fstat(atoi(entry->d_name), &file) == 0)
      bytes += file.st_blocks * 512;
  }
  closedir(folder);
  return bytes;
}

/* This rank's memory, which may include the shared memory of its whole host. */
static long held_bytes(void) {
  ARMCI_Barrier();
  long mapped = status_bytes("RssShmem:"), in_files = memfd_bytes();
  ARMCI_Barrier();
  return status_bytes("RssAnon:") + (mapped > in_files ? mapped : in_files);
}

static long budget, baseline;

static void begin(void) {
  budget = effort(160, 256) * MIB;
  if (budget < 256 * MIB)
    ARMCI_Set_shm_limit(budget = 8 * MIB);
  baseline = held_bytes();
}

static void check_held(long live) {
  long held = held_bytes() - baseline, ranks = 0;
  for (int rank = 0; rank < nproc; rank++)
    ranks += same_host(me, rank);
  if (held > ranks * (live + budget) + SLACK)
    FAIL("%ld MiB are held for %ld MiB live", held / MIB, ranks * live / MIB);
}

/* An array that survives its neighbours must still be a target, and keep its data. */
static void check_and_free(long **array) {
  long old;
  OK(ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &old, array[next], 1, next));
  CHECK_EQ(old, 7);
  global_free(array);
}

static long **survivor(size_t bytes) {
  long **array = global_zeroed(bytes);
  OK(ARMCI_PutValueLong(7, array[next], next));
  return array;
}

CASE_ON_REQUEST(small_results_do_not_keep_large_temporaries) {
  enum { RESULT = 5 * MIB / 2 };
  long **results[7];
  begin();
  for (int step = 0; step < LENGTH(results); step++) {
    void *temporary = global_zeroed(budget / 2 + (1 + 4 * step) * MIB);
    results[step] = survivor(RESULT);
    global_free(temporary);
    check_held((step + 1L) * RESULT);
  }
  for (int step = 0; step < LENGTH(results); step++)
    check_and_free(results[step]);
  check_held(0);
}

/* Does at once what Linux's khugepaged does within minutes: makes a huge page around an address, if the
 * mapping allows that. Linux before 6.1 lacks this advice. */
static void collapse_around(void *address) {
  enum { HUGE_PAGE = 2 * MIB, COLLAPSE = 25 };
  madvise((void *)((uintptr_t)address / HUGE_PAGE * HUGE_PAGE), HUGE_PAGE, COLLAPSE);
}

CASE_ON_REQUEST(few_survivors_do_not_keep_many_small_arrays) {
  enum { BYTES = 256 * KIB, ONE_IN = 16 };
  begin();
  int count = (2 * budget + 48 * MIB) / BYTES;
  long **arrays[count];
  for (int i = 0; i < count; i++)
    arrays[i] = survivor(BYTES);
  for (int i = 0; i < count; i++)
    if (i % ONE_IN != 0)
      global_free(arrays[i]);
  for (int i = 0; i < count; i += ONE_IN)
    collapse_around(arrays[i][me]);
  check_held((long)count / ONE_IN * BYTES);
  for (int i = 0; i < count; i += ONE_IN)
    check_and_free(arrays[i]);
}

/* The placement is AB. */
CASE_ON_REQUEST(rank_that_asks_for_nothing_holds_nothing) {
  long **arrays[10], before = held_bytes();
  for (int i = 0; i < LENGTH(arrays); i++) {
    arrays[i] = global_zeroed(me == 0 ? (i + 1) * 4 * MIB : 0);
    if (me == 1)
      OK(ARMCI_PutValueLong(i + 1, arrays[i][0], 0));
  }
  long held = held_bytes() - before;
  if (me == 1 && held > SLACK / 2)
    FAIL("%ld MiB are held", held / MIB);
  for (int i = 0; i < LENGTH(arrays); i++) {
    CHECK_EQ(ARMCI_GetValueLong(arrays[i][0], 0), i + 1);
    global_free(arrays[i]);
  }
}

/* Makes the peak of resident memory its present value, and returns that. */
static long reset_peak(void) {
  FILE *file = fopen("/proc/self/clear_refs", "w");
  CHECK(file && fputs("5", file) >= 0 && fclose(file) == 0);
  return status_bytes("VmHWM:");
}

static void check_peak(long before, long allowed) {
  long growth = status_bytes("VmHWM:") - before;
  if (growth > allowed)
    FAIL("memory grew by %ld MiB", growth / MIB);
}

/* The sources lie below and above the target, which none of them touches. */
CASE_ON_REQUEST(vector_that_only_surrounds_its_target_is_not_copied) {
  enum { SEGMENT = 4 * KIB, COUNT = 12 * KIB };
  static char low[SEGMENT];
  static void *from[COUNT], *to[COUNT];
  char high[SEGMENT], **bases = global_zeroed(COUNT * SEGMENT);
  CHECK((uintptr_t)low < (uintptr_t)bases[me] && (uintptr_t)bases[me] < (uintptr_t)high);
  memset(low, 1, SEGMENT), memset(high, 2, SEGMENT);
  for (int i = 0; i < COUNT; i++)
    from[i] = i == COUNT / 2 ? high : low, to[i] = bases[me] + i * SEGMENT;
  long before = reset_peak();
  OK(ARMCI_PutV(&(armci_giov_t){from, to, SEGMENT, COUNT}, 1, me));
  ARMCI_Fence(me);
  check_peak(before, SLACK);
  for (int i = 0; i < COUNT; i++)
    CHECK_BYTES(to[i], from[i], SEGMENT);
  global_free(bases);
}

CASE_ON_REQUEST(check_mode_keeps_64_mib_of_open_writes) {
  static armci_hdl_t handles[200];
  char **bases = global_zeroed(MIB), *source = memset(local_zeroed(MIB), 1, MIB);
  long before = reset_peak();
  for (int i = 0; me == 0 && i < LENGTH(handles); i++) {
    ARMCI_INIT_HANDLE(handles + i);
    OK(ARMCI_NbPut(source, bases[next], MIB, next, handles + i));
  }
  for (int i = 0; me == 0 && i < LENGTH(handles); i++)
    OK(ARMCI_Wait(handles + i));
  check_peak(before, 64 * MIB + SLACK);
  ARMCI_Barrier();
  CHECK_EQ(bases[me][MIB - 1], previous == 0);
  global_free(bases);
  free(source);
}
