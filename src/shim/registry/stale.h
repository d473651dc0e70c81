/*
 * Nothing tells new pages at an old address from the old ones. So --drop-stale marks a range's
 * mappings with harmless advice, which a later mmap there does not inherit. No state.
 */
#ifndef PINSHIM_REGISTRY_STALE_H
#define PINSHIM_REGISTRY_STALE_H

#include "shim/registry/table.h"

void stale_mark(const struct range *range);
void stale_unmark(const struct range *range);
/* Whether the range's pages were unmapped or replaced. Never true without the option. */
bool stale_check(struct range_lookup range);

#endif
