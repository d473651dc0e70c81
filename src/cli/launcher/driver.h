/* Which libcuda.so.1 the command gets: the real one, a model over it, or the simulator. */
#ifndef PINSHIM_CLI_LAUNCHER_DRIVER_H
#define PINSHIM_CLI_LAUNCHER_DRIVER_H

#include "cli/launcher/arguments.h"

/* NVIDIA's, where the loader would find it; or NULL. */
const char *driver_find_real(void);

/* Sets the variables for --board and --simulate, where they were given. */
void driver_select(const struct invocation *invocation);

#endif
