/* Host memory for a case, byte patterns to put in it, and seeded random numbers. No locks. */
#ifndef PINSHIM_TEST_HOST_H
#define PINSHIM_TEST_HOST_H

#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

size_t page_size(void);

/* Zeroed private pages in a VMA of their own, between guard pages. Unmapped when the case ends. */
uint8_t *pages_map(size_t size);
/* The same in two VMAs, as NumPy's advice for huge pages leaves a large array. */
uint8_t *pages_map_like_numpy(size_t size);

/* An open, unlinked file on a disk. Skips the case if only tmpfs can be found. */
int disk_file(size_t size);

/* Every byte depends on the seed and on its offset, so a shifted or stale copy shows. */
void pattern_fill(void *bytes, size_t size, uint32_t seed);
void pattern_expect(const char *file, int line, const void *bytes, size_t size, uint32_t seed);
#define EXPECT_PATTERN(bytes, size, seed) pattern_expect(__FILE__, __LINE__, bytes, size, seed)

/* Any value will do as the first state. */
uint64_t random_next(uint64_t *state);
size_t random_below(uint64_t *state, size_t limit);

#endif
