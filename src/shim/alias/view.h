/*
 * Gets a second mapping of pinned memory, by whichever route works here. Nothing is assumed: each
 * mapping is proved with a marker before anybody uses it. Takes no lock.
 */
#ifndef PINSHIM_ALIAS_VIEW_H
#define PINSHIM_ALIAS_VIEW_H

#include "os/vma.h"
#include "util/settings.h"

struct view {
    uintptr_t address;
    enum alias_route route;
    struct vma file; /* the driver's mapping of it, to know its pages again wherever they go */
    uint64_t file_offset;
};

/*
 * Maps the whole pages at `pinned` again. It writes markers there, so they must not matter yet.
 * Within a fault scope.
 */
bool view_map(uintptr_t pinned, size_t size, struct view *view);

/* Old kernels give every dma-buf the same inode, so it does not tell one buffer from another. */
bool view_inode_is_shared(const struct vma *vma);

#endif
