/* pinshim status. One thread runs it, so no lock. */
#ifndef PINSHIM_CLI_STATUS_STATUS_H
#define PINSHIM_CLI_STATUS_STATUS_H

#include <stdbool.h>

/* Shows one process, or with NULL all of the user's that have the shim. Returns the exit status. */
int status_show(const char *pid, bool json, bool watch);

#endif
