/* Memory for the cases, and counts of what the process holds. */
#include "check.h"
#include <dirent.h>
#include <sched.h>
#include <unistd.h>

void *local_zeroed(size_t bytes) {
  void *memory = calloc(bytes + 1, 1);
  CHECK(memory);
  return memory;
}

void *global_zeroed(size_t bytes) {
  void **bases = local_zeroed(nproc * sizeof *bases);
  OK(ARMCI_Malloc(bases, bytes));
  if (bytes > 0)
    memset(bases[me], 0, bytes);
  ARMCI_Barrier();
  return bases;
}

void global_free(void *bases) {
  OK(ARMCI_Free(((void **)bases)[me]));
  free(bases);
}

void spin_until(const int *flag, int value) {
  while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) != value)
    sched_yield();
}

long resident_bytes(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%*s %ld", &pages) == 1);
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE);
}

int mappings(void) {
  int lines = 0;
  FILE *file = fopen("/proc/self/maps", "r");
  CHECK(file);
  for (int byte; (byte = getc(file)) != EOF;)
    lines += byte == '\n';
  fclose(file);
  return lines;
}

static int entries(const char *path) {
  int count = 0;
  DIR *folder = opendir(path);
  CHECK(folder);
  for (struct dirent *entry; (entry = readdir(folder));)
    count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}

int open_descriptors(void) { return entries("/proc/self/fd"); }
int threads(void) { return entries("/proc/self/task"); }
