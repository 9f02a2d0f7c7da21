/* A mock of an RDMA network's registration cache.
 *
 * A real cache pins a buffer's pages at its first use, and keeps using those pages until this same
 * process unmaps or discards the range. It never hears that another process has freed them.
 *
 * The mock pins the page in the middle of each large buffer in shared memory, by splicing it into a
 * pipe. When that address is used again, it fails if the pinned page differs from the mapped one. */
#define _GNU_SOURCE
#include "spy.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { LARGE = 32 * KIB, SAMPLE = 64 };

typedef struct {
  /* NULL once the entry is invalid. */
  const char *_Atomic address;
  int pipe[2];
} Entry;

static Entry entries[128];
static _Atomic int entry_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic long registrations;

static void invalidate(const char *start, size_t bytes) {
  for (Entry *entry = entries; entry < entries + entry_count; entry++)
    if ((uintptr_t)entry->address - (uintptr_t)start < bytes)
      entry->address = NULL;
}

/* The linker sends the library's calls here. MPI's memory hooks would overwrite a mock named madvise. */
int __real_madvise(void *start, size_t bytes, int advice);
int __real_munmap(void *start, size_t bytes);

int __wrap_madvise(void *start, size_t bytes, int advice) {
  if (advice == MADV_DONTNEED || advice == MADV_REMOVE)
    invalidate(start, bytes);
  return __real_madvise(start, bytes, advice);
}

int __wrap_munmap(void *start, size_t bytes) {
  invalidate(start, bytes);
  return __real_munmap(start, bytes);
}

static bool is_shared(uintptr_t address) {
  char line[1024], access[5];
  uintptr_t start = 0, end = 0;
  FILE *file = fopen("/proc/self/maps", "r");
  while (address < start || address >= end)
    CHECK(fgets(line, sizeof line, file) && sscanf(line, "%lx-%lx %4s", &start, &end, access) == 3);
  fclose(file);
  return access[3] == 's';
}

static void check_and_pin(const char *address) {
  Entry *entry = entries;
  while (entry < entries + entry_count && entry->address != address)
    entry++;
  if (entry < entries + entry_count) {
    char pinned[SAMPLE];
    CHECK_EQ(read(entry->pipe[0], pinned, SAMPLE), SAMPLE);
    if (memcmp(pinned, address, SAMPLE) != 0)
      FAIL("MPI was handed %p, whose registration holds a page that has been freed", address);
  } else {
    CHECK(++entry_count <= LENGTH(entries));
    OK(pipe(entry->pipe));
    entry->address = address;
  }
  CHECK_EQ(vmsplice(entry->pipe[1], &(struct iovec){(void *)address, SAMPLE}, 1, 0), SAMPLE);
}

void register_buffer(const void *buffer, size_t bytes) {
  uintptr_t middle = ((uintptr_t)buffer + bytes / 2) / SAMPLE * SAMPLE;
  if (bytes < LARGE || !is_shared(middle))
    return;
  pthread_mutex_lock(&lock);
  registrations++;
  check_and_pin((const char *)middle);
  pthread_mutex_unlock(&lock);
}
