/* Reads a file under /proc line by line, with no allocation and no stdio lock. */
#ifndef PINSHIM_OS_LINES_H
#define PINSHIM_OS_LINES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct lines {
    int file;
    bool failed, overlong;
    size_t at, filled;
    char buffer[4096];
};

/* On failure `failed` is set, and the reader still takes the calls below. */
bool lines_open(struct lines *lines, const char *path);
/* The same for a file in a thread's folder. */
void lines_open_of_thread(struct lines *lines, pid_t process, pid_t thread, const char *name);
/* The next line without its newline, cut if it outgrows the buffer; NULL at the end. */
char *lines_next(struct lines *lines);
/* What follows `label` in the next line that starts with it, or NULL. */
const char *lines_find(struct lines *lines, const char *label);
/* The same for a set of signals in a status file; 0 if it is missing. */
uint64_t lines_find_signals(struct lines *lines, const char *label);
void lines_close(struct lines *lines);

/* The number after `label` at a line's start: `absent` if no line has that, -1 if unreadable. */
long read_number(const char *path, const char *label, long absent);

enum scan {
    SCAN_FAILED,
    SCAN_NONE,
    SCAN_FOUND
};
/* Calls `visit` with each number that names an entry of a folder, until it returns true. */
enum scan numbered_entries(const char *folder, bool (*visit)(int number, void *data), void *data);

#endif
