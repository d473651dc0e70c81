/* The PINSHIM_* variables and the preload that the command gets. All else stays as it came. */
#ifndef PINSHIM_CLI_LAUNCHER_VARIABLES_H
#define PINSHIM_CLI_LAUNCHER_VARIABLES_H

#include "cli/launcher/arguments.h"

/* Warns of inherited PINSHIM_* variables that nothing reads, then sets those of the options. */
void variables_set(const struct invocation *invocation);

/* The caller's LD_PRELOAD in its order, less any pinshim: two shims would rescue each other. */
const char *variables_inherited_preload(void);

#endif
