/* Preloaded, this refuses memfd_create as a container's filter does. */
#include <errno.h>

int memfd_create(void) {
  errno = EPERM;
  return -1;
}
