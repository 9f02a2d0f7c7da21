/* The library's calls to MPI, seen through MPI's profiling interface. */
#ifndef SPY_H
#define SPY_H

#include "check.h"

/* Calls so far, in any thread: sends, one-sided transfers, and flushes of any kind. */
extern _Atomic long sends, rma_transfers, flushes;
/* Those calls and polls, if made by another thread than the one that runs `main`. */
extern _Atomic long calls_from_other_threads;

/* While set, MPI makes no window and attaches no memory to one. */
extern _Atomic bool refuse_windows;
extern _Atomic long windows_refused;

/* Tells the mock registration cache that MPI was handed this buffer. */
void register_buffer(const void *buffer, size_t bytes);
/* How many large buffers in shared memory the cache has seen. */
extern _Atomic long registrations;

#endif
