/*
 * Where the log and the report go: what a file's name stands for, and adding text to a file that
 * others write too. No descriptor stays open and there is no state, so no lock.
 */
#ifndef PINSHIM_UTIL_OUTPUT_H
#define PINSHIM_UTIL_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>

/* Whether the name has %p after its last slash. In a folder's name, % is only a character. */
bool output_is_per_process(const char *name);

/* Puts the process ID for each such %p. False, with errno set, if `path` is too short. */
bool output_path(const char *name, char *path, size_t size);

/* Standard error or output, if the path leads there; or -1. */
int output_standard_descriptor(const char *path);

/*
 * Whether the path must only be added to: it is "-", a descriptor's name, the log's file, where
 * standard output or error goes, or not a regular file. `log_file` may be NULL.
 */
bool output_is_stream(const char *path, const char *log_file);

/* Adds the text in one write. "-" is standard output. False, with errno set, on failure. */
bool output_append(const char *path, const char *text, size_t size);

/* Writes to a descriptor. Neither a pipe with no reader nor RLIMIT_FSIZE ends the process. */
bool output_write(int descriptor, const char *text, size_t size);

#endif
