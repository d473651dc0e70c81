/* Registered buffers of numbered words, which the GPU is given by their host addresses. No lock. */
#ifndef PINSHIM_TEST_GRAPHICS_BUFFER_H
#define PINSHIM_TEST_GRAPHICS_BUFFER_H

#include "support/support.h"

/* Words in a range that is too small to be aliased, and in one that is not. */
#define SMALL ((size_t)2048)
#define LARGE (MIB / sizeof(uint32_t))

/* Word i is i. `buffer_new` registers too, with no flag. */
uint32_t *buffer_unregistered(size_t count);
uint32_t *buffer_new(size_t count);
void buffer_expect(const uint32_t *words, size_t count, uint32_t added);

/*
 * Unregisters a buffer, and registers it again after another, which it gives. That one has had its
 * chance to take the first one's device address.
 */
uint32_t *buffer_register_again(uint32_t *words, size_t count);

#endif
