/*
 * Pinned pages for small aliases. A driver cuts small blocks from larger ones and hands their pages
 * out again, while the kernel may still hold them for the old buffer. So these come from slabs that
 * go back to the driver only whole, and in which each page serves one buffer. LOCK_POOL guards
 * them.
 */
#ifndef PINSHIM_PINNED_ALIAS_SLAB_H
#define PINSHIM_PINNED_ALIAS_SLAB_H

#include "shim/pinned/block.h"
#include "util/size.h"

/* Drivers are thought to give any larger block pages of its own. */
#define ALIAS_SLAB_MOST MIB

/* Finds `size` bytes of whole pages, with a spare page before them, and says where they start. */
CUresult alias_slab_take(CUcontext context, size_t size, struct served_range served,
                         struct block **block, uintptr_t *start);
/* For any address in them. Makes no driver call. */
void alias_slab_give(struct block *block, uintptr_t address);

#endif
