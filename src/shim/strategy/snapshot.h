/*
 * A read-only mapping of a file, such as a model's weights, is copied to pinned memory, and again
 * only if the file changes. It needs no twin and no comparison. LOCK_MIRRORS guards snapshots.
 */
#ifndef PINSHIM_STRATEGY_SNAPSHOT_H
#define PINSHIM_STRATEGY_SNAPSHOT_H

#include "shim/strategy/backing.h"

#include <sys/queue.h>

struct snapshot {
    LIST_ENTRY(snapshot) link;
    struct source_file *file; /* NULL unless it is open */
    uintptr_t host, pinned;
    size_t size;
};

/* False unless the range is one read-only file on a disk, which nobody has open for writing. */
bool snapshot_open(struct snapshot *snapshot, const struct request *request, uintptr_t pinned);
void snapshot_close(struct snapshot *snapshot);

#endif
