/*
 * Symbolic links that give the dynamic loader a name it can use, in a folder that only this user
 * can write to. A failure ends the process with EXIT_INSTALLATION.
 */
#ifndef PINSHIM_CLI_LAUNCHER_LINKS_H
#define PINSHIM_CLI_LAUNCHER_LINKS_H

/* A folder in which `name` is a link to `target`. */
const char *links_folder_with(const char *name, const char *target);

/* The folder of a library, or a link to that folder if the loader cannot take its path. */
const char *links_loadable_folder(const char *library);

#endif
