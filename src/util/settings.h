/*
 * The PINSHIM_* variables: read at first use, constant afterwards, ignored under setuid. A lock
 * guards that one reading.
 */
#ifndef PINSHIM_UTIL_SETTINGS_H
#define PINSHIM_UTIL_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>

enum strategy {
    STRATEGY_AUTO,
    STRATEGY_NATIVE,
    STRATEGY_MERGED,
    STRATEGY_CHUNKED,
    STRATEGY_PAGEABLE,
    STRATEGY_MAPPED,
    STRATEGY_MIRROR,       /* only a setting: its ranges count as mapped */
    STRATEGY_SAME_ADDRESS, /* never a setting: it follows from where the memory was born */
    STRATEGY_COUNT,
};

enum log_level {
    LOG_OFF,
    LOG_ERROR,
    LOG_INFO,
    LOG_DEBUG
};
enum alias_route {
    ROUTE_AUTO,
    ROUTE_MREMAP,
    ROUTE_DESCRIPTOR,
    ROUTE_NONE
};

struct settings {
    enum strategy strategy;
    enum log_level log;
    enum alias_route alias_route;
    size_t mirror_limit;
    bool copy_only, drop_stale, same_address;
    bool report;
    const char *log_file, *report_file; /* NULL for standard error */
};

const struct settings *settings(void);
/* Whether a report is wanted, without reading or warning about the other settings. */
bool settings_want_report(void);
void settings_forked(void);

const char *strategy_name(enum strategy strategy);
const char *alias_route_name(enum alias_route route);

#endif
