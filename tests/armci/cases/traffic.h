/* The library's calls to MPI, seen through MPI's profiling interface. */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#include <stdbool.h>

/* While set, some sends, puts and accumulates are held up for a moment, in any thread. */
extern _Atomic bool delay_traffic;
/* The number of those calls so far, and of flushes. */
extern _Atomic long traffic;

#endif
