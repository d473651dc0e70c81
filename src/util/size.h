/* Sizes as people write them: "64M", "64MiB", "1.5G", "unlimited". Pure; nothing allocates. */
#ifndef PINSHIM_UTIL_SIZE_H
#define PINSHIM_UTIL_SIZE_H

#include "os/basics.h"

enum {
    SIZE_LIST_MAX = 32
};

struct size_span {
    size_t low, high; /* inclusive */
};

struct size_list {
    size_t count;
    struct size_span spans[SIZE_LIST_MAX + 1]; /* one more for a preset */
};

struct size_text {
    char text[32];
};

/* Both parsers leave their result alone when they return false. */
bool size_parse(const char *text, size_t *size);
/* Appends a comma-separated list of SIZE and LOW-HIGH. */
bool size_list_parse(const char *text, struct size_list *list);
bool size_list_has(const struct size_list *list, size_t size);
/* The largest unit that shows the size exactly. */
struct size_text size_format(size_t size);
/* To a tenth of the largest unit that the size reaches. */
struct size_text size_format_roughly(size_t size);

/* Not tolower: the program's locale must not change what a setting means. */
static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

#endif
