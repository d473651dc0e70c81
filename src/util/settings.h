/*
 * The shim's settings: read from the variables at first use, and constant afterwards.
 * LOCK_SETTINGS guards that one reading.
 */
#ifndef PINSHIM_UTIL_SETTINGS_H
#define PINSHIM_UTIL_SETTINGS_H

#include "util/options.h"

const struct settings *settings(void);
/* The same without a warning, for a process that has not used CUDA and may never. */
struct settings settings_peek(void);

#endif
