/*
 * A program may unmap a range while it is registered. So a range gets a page mark if the shim may
 * write it, or under --drop-stale; and shared memory that is staged gets a second mapping. No
 * state.
 */
#ifndef PINSHIM_REGISTRY_STALE_H
#define PINSHIM_REGISTRY_STALE_H

#include "shim/registry/table.h"

void stale_mark(struct range *range);
void stale_unmark(const struct range *range);
/* Once no work on the range is left. */
void stale_end(const struct range *range);
/* Whether the range's pages were unmapped or replaced. Never true without the option. */
bool stale_check(struct range_lookup range);

#endif
