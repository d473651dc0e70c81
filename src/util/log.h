/*
 * The log. A line is "pinshim: TIME PROGRAM[PID]: TEXT". Each is one write, and no descriptor stays
 * open, so it needs no lock. It keeps errno.
 */
#ifndef PINSHIM_UTIL_LOG_H
#define PINSHIM_UTIL_LOG_H

#include "util/settings.h"

#include <stdatomic.h>
#include <stdint.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

/* The text starts "8 MiB at 0x...: ". */
PRINTF_LIKE(4)
void log_range(enum log_level level, uintptr_t start, size_t size, const char *format, ...);
PRINTF_LIKE(2) void log_line(enum log_level level, const char *format, ...);

enum notice {
    NOTICE_DATA_LOST,
    NOTICE_KERNEL_FAULT,
    NOTICE_CPU_USE,
    NOTICE_KINDS
};

/*
 * For what a user must hear without having asked. The first line of each kind is printed unless the
 * log was turned off by name; later ones only at the level `error`.
 */
PRINTF_LIKE(2) void log_notice(enum notice kind, const char *format, ...);

/* A log_line that speaks only the first time that it is reached. */
#define LOG_ONCE(level, ...)                          \
    do {                                              \
        static atomic_bool said_;                     \
        if (!said_ && !atomic_exchange(&said_, true)) \
            log_line(level, __VA_ARGS__);             \
    } while (0)

struct log_time {
    char text[48];
};

/* Nanoseconds since 1970, as in 2026-12-25T16:47:44.123Z. */
struct log_time log_time(uint64_t nanoseconds);

#endif
