/* What a program's or a library's file tells without being loaded. No state. */
#ifndef PINSHIM_CLI_LAUNCHER_BINARY_H
#define PINSHIM_CLI_LAUNCHER_BINARY_H

#include <stdbool.h>
#include <stddef.h>

/* A whole file, mapped for reading. It is empty if the file cannot be read. */
struct contents {
    const char *bytes;
    size_t size;
};

struct contents contents_of(const char *path);
/* Copies bytes out of the file. False if it is too short. */
bool contents_read(struct contents contents, size_t offset, void *into, size_t size);
/* The string at an offset, or an empty one. */
const char *contents_string(struct contents contents, size_t offset);

struct binary {
    /* The CPU and the word size. Libraries load only into their own; 0 if it is not ELF. */
    unsigned architecture;
    bool is_static;
    bool needs_asan;
    /* Of a script, from its first line; else NULL. */
    const char *interpreter;
};

struct binary binary_inspect(const char *path);

#endif
