/* Tegra's refusal to duplicate a mapping of pinned memory. The caller's lock guards it. */
#ifndef PINSHIM_BOARD_NO_DUPLICATE_H
#define PINSHIM_BOARD_NO_DUPLICATE_H

/*
 * Makes mremap with an old size of 0 fail with EFAULT, in every thread and for good. Does nothing
 * where seccomp is missing.
 */
void forbid_duplicate_mappings(void);

#endif
