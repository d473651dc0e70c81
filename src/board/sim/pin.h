/*
 * Stands in for a driver's pinning of registered pages. Guarded by sim_lock.
 *
 * A real driver pins the pages, so its GPU keeps them whatever the program maps there later. User
 * space cannot pin. A shared mapping is therefore mapped a second time. Private pages are used in
 * place, under a NUMA policy that changes nothing but that a new mapping will not have: where the
 * tag or the mapping is gone, the GPU gets pages of its own.
 */
#ifndef PINSHIM_BOARD_SIM_PIN_H
#define PINSHIM_BOARD_SIM_PIN_H

#include "board/common/span.h"
#include "board/common/vma.h"

struct pin {
    struct span pages;  /* the range, rounded outwards */
    struct span tagged; /* its whole pages, if they carry the tag */
    char *duplicate;    /* a second mapping of `pages` */
    char *orphans;      /* stands in for those of `pages` that the program gave up */
};

void pin_take(struct pin *pin, struct span range, const struct vma_survey *survey);
void pin_drop(struct pin *pin);

/* Where the GPU finds the byte at host `address`. Lowers `size` to what follows it there. */
char *pin_reach(struct pin *pin, uintptr_t address, size_t *size, bool write);

bool host_is_accessible(uintptr_t address, bool write);

#endif
