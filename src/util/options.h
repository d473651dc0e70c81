/*
 * What the rows of options.def mean: their values, and the settings that the variables give.
 * Nothing here allocates, prints or keeps state, so malloc may call it and there is no lock.
 */
#ifndef PINSHIM_UTIL_OPTIONS_H
#define PINSHIM_UTIL_OPTIONS_H

#include "util/size.h"

enum strategy {
    STRATEGY_AUTO,
    STRATEGY_NATIVE,
    STRATEGY_MERGED,
    STRATEGY_CHUNKED,
    STRATEGY_PAGEABLE,
    STRATEGY_MAPPED,
    STRATEGY_MIRROR,       /* only a setting: its ranges count as mapped */
    STRATEGY_SAME_ADDRESS, /* never a setting: it follows from where the memory was allocated */
    STRATEGY_COUNT,
};

enum alias_route {
    ROUTE_AUTO,
    ROUTE_MREMAP,
    ROUTE_DESCRIPTOR,
    ROUTE_NONE
};

enum host_pointers {
    HOST_POINTERS_AUTO,
    HOST_POINTERS_ALWAYS,
    HOST_POINTERS_NEVER
};

/* A launch compares mirrors up to this size whatever --reach says. */
#define SMALL_MIRROR (64 * KIB)

enum reach {
    REACH_ALL,
    REACH_ARGUMENTS
};

enum preset {
    PRESET_AUTO,
    PRESET_NONE,
    PRESET_LEGION
};

enum log_level {
    LOG_OFF,
    LOG_ERROR,
    LOG_WARN,
    LOG_INFO,
    LOG_DEBUG
};

struct settings {
    enum strategy strategy;
    enum host_pointers host_pointers;
    enum reach reach;
    enum log_level log;
    bool notices; /* false only if the log was turned off by name */
    enum alias_route alias_route;
    size_t mirror_limit;
    enum preset preset;
    bool chose_host_pointers, chose_mirrors; /* by an option, which wins over a preset */
    bool copy_only, drop_stale, proxy;
    bool same_address, same_address_early;
    struct size_list same_address_sizes; /* the preset's too */
    bool report;
    const char *log_file, *report_file; /* NULL for standard error */
};

enum option_kind {
    KIND_FLAG, /* takes no value */
    KIND_SWITCH,
    KIND_CHOICE,
    KIND_SIZE,
    KIND_SIZES,
    KIND_FILE,
    KIND_SWITCH_OR_FILE,
};

/* Those at even places mean "on". */
#define SWITCH_CHOICES "1 0 yes no true false on off"
#define SIZE_EXAMPLES "a size such as 64M, 64MiB, 1.5G, 67108864 or unlimited"
#define SIZES_EXAMPLES "sizes or LOW-HIGH ranges, as in 1M,16M-1G"

/* The place of `word`, in any letter case, among `choices`; or -1. */
int choice_find(const char *choices, const char *word);

struct choice_name {
    char text[24];
};

/* The first name of a choice. It is empty past the last one. */
struct choice_name choice_name(const char *choices, int index);

/* `choices` is empty unless `expected` ends with "one of ". */
typedef void option_complaint_fn(const char *variable, const char *value, const char *expected,
                                 const char *choices);

/*
 * Reads the variables, except in a setuid program. One that cannot be parsed counts as unset, and
 * is given to `complain` unless that is NULL. The files' names point into the environment.
 */
void options_read(struct settings *settings, option_complaint_fn *complain);

const char *strategy_name(enum strategy strategy);
const char *alias_route_name(enum alias_route route);

#endif
