/*
 * Gets a second mapping of pinned memory, by whichever route works here. Nothing is assumed: each
 * mapping is proved with a marker before anybody uses it. Takes no lock.
 */
#ifndef PINSHIM_ALIAS_ROUTE_H
#define PINSHIM_ALIAS_ROUTE_H

#include "os/vma.h"
#include "util/settings.h"

struct view {
    uintptr_t address;
    enum alias_route route;
    struct vma vma; /* as the kernel shows it, to know its pages again wherever they go */
};

/*
 * Maps the whole pages at `pinned` again, at a scratch address from which they are known to move.
 * It writes markers into them, so their contents must not matter yet.
 */
bool route_map(uintptr_t pinned, size_t size, struct view *view);

/* Old kernels give every dma-buf the same inode, so it does not tell one buffer from another. */
bool route_inode_is_shared(const struct vma *vma);

#endif
