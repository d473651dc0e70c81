/*
 * A second mapping of a range's pages, for the real driver to register in its place. Kernels then
 * fault on the program's own address, as they do on Orin. Only shared memory can be mapped twice,
 * so private pages are shared ones meanwhile, and another thread's write to them during either
 * call is lost. The caller's lock guards the structure.
 */
#ifndef PINSHIM_BOARD_MODEL_SECOND_ADDRESS_H
#define PINSHIM_BOARD_MODEL_SECOND_ADDRESS_H

#include "board/common/span.h"
#include "shim/gpu/abi.h"

/* All zeros where there is none. */
struct second_address {
    struct span pages;  /* the program's */
    uintptr_t distance; /* from those to the second mapping, modulo the address space */
    bool was_private;
};

CUresult second_address_make(struct second_address *second, struct span range);

/* Makes the pages private again, unless the program has given them up. */
void second_address_drop(const struct second_address *second);

#endif
