/* Seeded numbers, and what the placement and the settings say about this job. */
#include "check.h"
#include <ctype.h>

unsigned long seed = 1;
static uint64_t state;

void seed_case(const char *name) {
  const char *chosen = getenv("ARMCI_TEST_SEED");
  if (chosen)
    seed = strtoul(chosen, NULL, 0);
  state = seed * 1000003 + me;
  while (*name)
    state = state * 131 + *name++;
}

long below(long limit) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 24) % limit;
}

long any_size(long limit) {
  long cap = 2L << below(64 - __builtin_clzl(limit));
  return 1 + below(cap < limit ? cap : limit);
}

long effort(long quick, long full) {
  if (getenv("ARMCI_TEST_FULL"))
    return full;
  return spans_hosts() ? (quick + 9) / 10 : quick;
}

static bool setting_is(const char *name, const char *value) {
  const char *actual = getenv(name);
  return actual && strcmp(actual, value) == 0;
}

bool same_host(int rank, int other) {
  /* $ARMCI_TEST_SHARING is for ranks that share less memory than their placement suggests. */
  const char *hosts = getenv("ARMCI_TEST_SHARING");
  if (!hosts)
    hosts = getenv("HARNESS_PLACEMENT");
  return !hosts || isdigit(hosts[0]) || hosts[rank] == hosts[other];
}

bool spans_hosts(void) {
  for (int rank = 1; rank < nproc; rank++)
    if (!same_host(0, rank))
      return true;
  return false;
}

bool on_rma_route(void) { return spans_hosts() && setting_is("GA_RS_ROUTE", "rma"); }

#ifdef ARMCI_GA_RS
int domain_size(void) {
  if (setting_is("GA_RS_DOMAINS", "rank"))
    return 1;
  for (int size = nproc;; size--) {
    bool fits = nproc % size == 0;
    for (int rank = 0; rank < nproc; rank++)
      fits = fits && same_host(rank, rank - rank % size);
    if (fits)
      return size;
  }
}

void check_routes(void) {
  for (int rank = 0; rank < nproc; rank++) {
    const char *wanted = same_host(me, rank) ? "shared" : on_rma_route() ? "rma" : "served";
    if (strcmp(ARMCIX_Route(rank), wanted) != 0)
      FAIL("the route to rank %d is %s, not %s", rank, ARMCIX_Route(rank), wanted);
  }
}
#else
/* ARMCI-MPI has one domain per rank, and one route. */
int domain_size(void) { return 1; }
void check_routes(void) {}
#endif
