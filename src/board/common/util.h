/* Small helpers for both board models. No state. */
#ifndef PINSHIM_BOARD_UTIL_H
#define PINSHIM_BOARD_UTIL_H

#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* Leaves the calling function with the code of a step that failed. */
#define TRY(step)              \
    do {                       \
        int failure_ = (step); \
        if (failure_)          \
            return failure_;   \
    } while (0)

static inline size_t page_size(void)
{
    return (size_t)getpagesize();
}

static inline uintptr_t round_down(uintptr_t value, size_t unit)
{
    return value / unit * unit;
}

static inline uintptr_t round_up(uintptr_t value, size_t unit)
{
    return round_down(value + unit - 1, unit);
}

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

#endif
