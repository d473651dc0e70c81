/* The program that `pinshim run` becomes: finding it, judging it and starting it. No state. */
#ifndef PINSHIM_CLI_LAUNCHER_PROGRAM_H
#define PINSHIM_CLI_LAUNCHER_PROGRAM_H

#include <stdbool.h>

bool program_exists(const char *name);

/* Its file, or the failure that a shell would give. `hint` follows "command not found". */
const char *program_find(const char *name, const char *hint);

/* Says why the library `shim` will not get into the program, if so, and lets ASan start with it. */
void program_prepare(const char *path, const char *shim);

__attribute__((noreturn)) void program_become(const char *path, char **arguments);

#endif
