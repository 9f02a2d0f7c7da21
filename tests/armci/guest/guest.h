/* What the cases of this folder share. */
#include "check.h"

/* Collective: every rank adds to every rank, and checks its own total. */
void use_every_rank(void);
