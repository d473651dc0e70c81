/* Opens the libraries under fake/, which lie beside the test program. No locks. */
#ifndef PINSHIM_TEST_FAKES_H
#define PINSHIM_TEST_FAKES_H

#include "support/support.h"

#include <dlfcn.h>

#define FIRST_DRIVER "first/libcuda.so.1"
#define SECOND_DRIVER "second/libcuda.so.1"
/* A fake that is built at the same optimisation level as this program. */
#define FAKE_LIBRARY(name) "lib" name "-" LEVEL ".so"

/* The result lasts until the next call. */
const char *fake_path(const char *name);
void *fake_open(const char *name, int flags);
/* dlsym that must succeed. */
void *symbol(void *library, const char *name);

/* CALL(library, MemHostUnregister, "")(start): looks a call up and gives it its type. */
#define CALL(library, member, suffix) ((__typeof__(cu.member))symbol(library, "cu" #member suffix))

#endif
