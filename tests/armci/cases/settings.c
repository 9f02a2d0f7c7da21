/* The spellings that the settings take. Each is read afresh when the library starts. */
#include "check.h"
#include <unistd.h>

/* Check mode leaves a nonblocking get undone until its wait. */
static bool is_checking(void) {
  long **bases = global_zeroed(sizeof(long)), value = 1;
  armci_hdl_t handle;
  ARMCI_INIT_HANDLE(&handle);
  OK(ARMCI_NbGet(bases[next], &value, sizeof value, next, &handle));
  bool late = value != 0;
  OK(ARMCI_Wait(&handle));
  global_free(bases);
  return late;
}

static const char *const on[] = {"1", "true", "yes", "on", "True"};
static const char *const off[] = {"0", "false", "no", "off", "OFF"};

REGISTER(check_mode_takes_the_usual_spellings, WITH_MPI, false) {
  for (int i = 0; i < 2 * LENGTH(on); i++) {
    OK(setenv("GA_RS_CHECK", (i % 2 ? off : on)[i / 2], 1));
    start_library();
    CHECK_EQ(is_checking(), i % 2 == 0);
    stop_library();
  }
}

REGISTER(profile_and_watchdog_can_be_turned_off, WITH_MPI, false) {
  char folder[] = "/tmp/ga-rs-settings-XXXXXX";
  CHECK(mkdtemp(folder) && chdir(folder) == 0);
  for (int i = 0; i < LENGTH(off); i++) {
    OK(setenv("GA_RS_PROFILE", off[i], 1));
    OK(setenv("GA_RS_WATCHDOG", off[i], 1));
    int before = threads();
    start_library();
    CHECK(threads() <= before);
    stop_library();
    if (unlink(off[i]) == 0)
      rmdir(folder), FAIL("a profile named %s was written", off[i]);
  }
  OK(rmdir(folder));
}
