/*
 * Tells the user why a kernel may have faulted. It keeps the last argument that could have been a
 * host address and was left unchanged. LOCK_LAYOUTS guards that.
 */
#ifndef PINSHIM_ARGUMENTS_EXPLAIN_H
#define PINSHIM_ARGUMENTS_EXPLAIN_H

#include "shim/arguments/kernel.h"

/* `why` is a string literal that ends with the remedy. A word of 0 stands for all of them. */
void explain_word_left(const struct kernel *kernel, uint64_t word, const char *why);
/* For any call that has given error 700. It speaks once, and keeps errno. */
void explain_kernel_fault(void);

#endif
