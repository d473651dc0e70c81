/* Page arithmetic and single operations on pages. No state. */
#ifndef PINSHIM_OS_PAGES_H
#define PINSHIM_OS_PAGES_H

#include "os/basics.h"

#include <sys/mman.h>

#define READ_WRITE (PROT_READ | PROT_WRITE)

size_t page_size(void);

static inline uintptr_t page_down(uintptr_t address)
{
    return round_down(address, page_size());
}

static inline uintptr_t page_up(uintptr_t address)
{
    return round_up(address, page_size());
}

/* Fresh private pages, or 0. */
uintptr_t pages_map(size_t size, int protection);
void pages_unmap(uintptr_t start, size_t size);
/* From within one mapping, in one step. If an old kernel refuses, it has unmapped `to`. */
bool pages_move(uintptr_t from, uintptr_t to, size_t size);
/*
 * Moves writable private pages to `to` and protects them, or if that is refused, copies them into
 * new ones there. Old kernels leave a hole meanwhile, so no other thread may run. On failure the
 * pages are still at `from`.
 */
bool pages_install(uintptr_t to, uintptr_t from, size_t size, int protection);
/* Gives advice to every page that [start, end) touches. */
bool pages_advise(uintptr_t start, uintptr_t end, int advice);
/* Faults pages in for writing. False where the kernel has no call for that. */
bool pages_populate(uintptr_t start, size_t size);
bool pages_are_mapped(uintptr_t start, uintptr_t end);
bool pages_are_readable(uintptr_t start, size_t size);

/* memcpy and memcmp for the program's bytes, which sanitizers must not judge. */
void pages_copy(uintptr_t to, uintptr_t from, size_t size);
bool pages_are_equal(uintptr_t one, uintptr_t other, size_t size);
void pages_zero(uintptr_t start, size_t size);
/*
 * For a pause, in which nothing else changes the mappings: these copy, or give false where that
 * would fault. process_vm_readv would do, but Docker refuses it, and systemd's ~@ipc kills for it
 * and for a pipe. A poke takes from 8 bytes to a page, and may spoil them when it fails.
 */
bool pages_peek(void *to, uintptr_t from, size_t size);
bool pages_poke(uintptr_t to, const void *from, size_t size);

#endif
