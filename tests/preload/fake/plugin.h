/* A library to open with RTLD_DEEPBIND. It is built twice, for two ways to the driver. */
#ifndef PINSHIM_TEST_FAKE_PLUGIN_H
#define PINSHIM_TEST_FAKE_PLUGIN_H

#include "shim/gpu/abi.h"

struct plugin {
    CUresult (*pin)(void *start, size_t size, unsigned flags);
    /* Sets the words, and waits. */
    CUresult (*fill)(CUdeviceptr words, unsigned value, size_t count);
    /* dlsym, dlclose and sigaction, as the library gets them. */
    void *(*find)(void *library, const char *name);
    int (*close)(void *library);
    void *sigaction;
};

extern const struct plugin plugin;

#endif
