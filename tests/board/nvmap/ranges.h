/* What became of a registered range. Needs the shim, --log info and a context. No state. */
#ifndef PINSHIM_TEST_RANGES_H
#define PINSHIM_TEST_RANGES_H

#include "support/support.h"

#define ALIASED "aliased by"

/* Registers for kernels as fixture_register() does, and returns what was logged. */
const char *register_logged(uint8_t *start, size_t size);
void register_aliased(uint8_t *start, size_t size);

/* A kernel reads what the range holds now. */
void expect_kernel_reads(uint8_t *start, size_t size);

/* These overwrite the pages. */
void expect_private(uint8_t *pages, size_t size);
void expect_child_gets_a_copy(uint8_t *pages, size_t size);

#endif
