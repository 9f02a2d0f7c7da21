/* A network whose transport in UCX cannot wake a thread, as EFA's cannot. */
#define _GNU_SOURCE
#include "guest.h"
#include <dlfcn.h>
#include <uct/api/uct.h>

static bool has_no_events;

ucs_status_t uct_iface_query(uct_iface_h interface, uct_iface_attr_t *attributes) {
  void *library = dlopen("libuct.so.0", RTLD_LAZY | RTLD_NOLOAD);
  ucs_status_t (*query)(uct_iface_h, uct_iface_attr_t *) = dlsym(library, "uct_iface_query");
  ucs_status_t status = query(interface, attributes);
  if (has_no_events)
    attributes->cap.event_flags = 0;
  return status;
}

CASE_BEFORE_INIT(transport_has_no_events) {
  has_no_events = true;
  start_library();
  use_every_rank();
  stop_library();
}
