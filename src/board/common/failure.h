/* The one driver call that is set to fail. The caller's lock guards it. */
#ifndef PINSHIM_BOARD_FAILURE_H
#define PINSHIM_BOARD_FAILURE_H

#include <stdbool.h>

#include "shim/gpu/abi.h"

void failure_arm(const char *name, long nth, CUresult code);

/* Arms from "NAME:N" or "NAME:N:CODE". */
bool failure_parse(const char *text);

/* Counts one call by its base name, and gives the code to fail it with, or success. */
CUresult failure_due(const char *name);

bool failure_happened(void);

/* Whether "*" stands for this call. Lookups are left out: a client needs them to report errors. */
bool failure_any_covers(const char *name);

#endif
