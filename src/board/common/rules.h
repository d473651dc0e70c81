/*
 * What the board refuses, and the ledger of pinned host memory that the refusals depend on.
 * The caller's lock guards the ledger.
 */
#ifndef PINSHIM_BOARD_RULES_H
#define PINSHIM_BOARD_RULES_H

#include "board/common/span.h"
#include "shim/gpu/abi.h"

extern struct span_set ledger_registered, ledger_allocated;

/* Success where the board has no objection; the pages themselves may still be unfit. */
CUresult rules_check_register(uintptr_t start, size_t size, unsigned flags);

CUresult rules_check_allocate(size_t size);

/* Lowers a device attribute to what the board has. */
void rules_limit_attribute(int attribute, int *value);

#endif
