/* The log. Each line is one write, and no descriptor stays open, so it needs no lock. */
#ifndef PINSHIM_UTIL_LOG_H
#define PINSHIM_UTIL_LOG_H

#include "util/settings.h"

#include <stdint.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

/* Writes "pinshim: 8 MiB at 0x...: TEXT". */
PRINTF_LIKE(4)
void log_range(enum log_level level, uintptr_t start, size_t size, const char *format, ...);
PRINTF_LIKE(2) void log_line(enum log_level level, const char *format, ...);

#endif
