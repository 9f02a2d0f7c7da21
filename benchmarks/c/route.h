/* On ga-rs, checks that the two ranks reach each other as their placement says. Pretend hosts could
 * share memory, and a figure from that would mean nothing. Include this after armci.h. */
#ifndef ROUTE_H
#define ROUTE_H

#ifdef ARMCI_GA_RS
#include "timing.h"
#include <armcix.h>
#include <stdlib.h>
#include <string.h>

static void check_route(void) {
  const char *placement = getenv("HARNESS_PLACEMENT"), *asked = getenv("GA_RS_ROUTE");
  const char *across = asked && strcmp(asked, "rma") == 0 ? "rma" : "served";
  if (placement)
    CHECK(strcmp(ARMCIX_Route(1 - me), strcmp(placement, "AB") == 0 ? across : "shared") == 0);
}
#else
static void check_route(void) {}
#endif

#endif
