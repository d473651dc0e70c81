/*
 * A read-only mapping of a file, such as a model's weights, is copied to pinned memory, and again
 * only if the file changes. It needs no twin and no comparison. LOCK_MIRRORS guards snapshots.
 */
#ifndef PINSHIM_STRATEGY_SNAPSHOT_H
#define PINSHIM_STRATEGY_SNAPSHOT_H

#include "shim/strategy/backing.h"

/* NULL unless the range is one read-only file on a disk, which nobody has open for writing. */
struct snapshot *snapshot_open(const struct request *request, uintptr_t pinned);
/* Takes NULL. */
void snapshot_close(struct snapshot *snapshot);

#endif
