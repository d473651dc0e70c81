/* Reads and checks the command line. A mistake ends the process with EXIT_USAGE. No state. */
#ifndef PINSHIM_CLI_LAUNCHER_ARGUMENTS_H
#define PINSHIM_CLI_LAUNCHER_ARGUMENTS_H

#include "cli/launcher/table.h"

struct invocation {
    enum command command;
    bool run_is_implied;
    /* NULL if not given. A flag has "1", a choice its first name, and a file an absolute one. */
    const char *values[OPTION_COUNT];
    char **program;  /* of run, with its arguments */
    const char *pid; /* of status, or NULL */
};

/* Answers --help and --version by itself. */
struct invocation arguments_read(int count, char **words);

#endif
