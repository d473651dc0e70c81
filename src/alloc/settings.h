/*
 * The variables that this library reads. They are read once, at load, and need no lock.
 * A value that cannot be parsed counts as unset; libpinshim.so warns about a bad list.
 */
#ifndef PINSHIM_ALLOC_SETTINGS_H
#define PINSHIM_ALLOC_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>

void settings_read(void);

/* Whether --same-address or the preset names this size. */
bool settings_lists(size_t size);

/* --same-address-early */
bool settings_start_early(void);

#endif
