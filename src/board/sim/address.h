/* Device addresses: ranges that the CPU cannot touch, none next to another. Guarded by sim_lock. */
#ifndef PINSHIM_BOARD_SIM_ADDRESS_H
#define PINSHIM_BOARD_SIM_ADDRESS_H

#include <stddef.h>
#include <stdint.h>

struct address_window;

/* A page-aligned address, or 0. `window` is what to release when the range ends. */
uintptr_t address_reserve(size_t size, struct address_window **window);
void address_release(struct address_window *window);

/* Zeroed pages that do not come from malloc, which a preload may serve from this driver. */
void *pages_new(size_t size);

#endif
