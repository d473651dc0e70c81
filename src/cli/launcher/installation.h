/*
 * Finds pinshim's other files, relative to this program: in a build folder, or in an installed
 * tree wherever that has been moved. What is missing ends the process with EXIT_INSTALLATION.
 */
#ifndef PINSHIM_CLI_LAUNCHER_INSTALLATION_H
#define PINSHIM_CLI_LAUNCHER_INSTALLATION_H

enum part {
    PART_SHIM,
    PART_ALLOCATOR,
    PART_BOARD, /* a folder for each driver */
    PART_TOOL,
};

const char *installation_launcher(void);
/* `name` may have a folder before it. */
const char *installation_file(enum part part, const char *name);

#endif
