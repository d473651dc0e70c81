/* --help, from the table. No state. */
#ifndef PINSHIM_CLI_LAUNCHER_HELP_H
#define PINSHIM_CLI_LAUNCHER_HELP_H

#include <stdio.h>

#include "cli/launcher/table.h"

/* Of one command, or of all for COMMAND_COUNT. */
void help_print(FILE *out, enum command command);

#endif
