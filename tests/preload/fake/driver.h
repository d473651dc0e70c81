/*
 * A libcuda.so.1 with a handful of calls, for testing how the shim is found and what it forwards
 * to. It refuses every registration, takes no lock and starts no thread, so it can be unloaded.
 */
#ifndef PINSHIM_TEST_FAKE_DRIVER_H
#define PINSHIM_TEST_FAKE_DRIVER_H

#include <stdint.h>

enum {
    /* From this version on, cuMemcpyHtoD and cuStreamSynchronize take FUTURE_ARGUMENTS words. */
    FUTURE_VERSION = 99000,
    FUTURE_ARGUMENTS = 10,
};

/* The last copy or wait on this thread. */
struct fake_call {
    const char *name;
    uint64_t arguments[FUTURE_ARGUMENTS];
};

typedef int (*future_call)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                           uint64_t, uint64_t, uint64_t);

const struct fake_call *fake_last_call(void);

#endif
