/*
 * The checks of pinshim-selftest. They run one after another in a child process, and the first
 * failure ends it, as in require.h. Threads that a check starts end with it, so there is no lock.
 */
#ifndef PINSHIM_CLI_SELFTEST_CHECKS_H
#define PINSHIM_CLI_SELFTEST_CHECKS_H

#include "cli/require.h"

/* A strategy, and a buffer that it can take on any board where it works at all. */
struct scenario {
    const char *strategy;
    size_t size;
    enum buffer_shape shape;
    /* The driver pins the program's own pages, so it must register at least something. */
    bool needs_registration;
    /* The shim promises a forked child its copy. For pages that it pins, the driver decides. */
    bool survives_fork;
};

struct check_setup {
    const struct scenario *scenario;
    CUcontext context;
    CUstream stream;
    struct kernels kernels;
};

struct check {
    const char *name;
    void (*run)(const struct check_setup *setup);
};

extern const struct check checks[];
extern const size_t check_count;

/* It has a process of its own, whose count of translated launches is then this check's alone. */
extern const struct check host_address_check;

#endif
