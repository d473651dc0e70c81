/* Which board the launcher chose. No state. */
#ifndef PINSHIM_TEST_BOARDS_H
#define PINSHIM_TEST_BOARDS_H

#include "support/support.h"

static inline bool board_is(const char *name)
{
    return setting_is("PINSHIM_BOARD", name);
}

static inline bool board_refuses_all(void)
{
    return board_is("nano") || board_is("tx2");
}

static inline void require_registration(void)
{
    if (board_refuses_all())
        test_skip("this board registers nothing");
}

static inline void require_tegra_memory(void)
{
    if (!board_refuses_all())
        test_skip("pinned memory is the desktop's on this board");
}

/* Runs `body` in a child, and gives its exit status, or -1 if a signal ended it. */
int status_in_child(int (*body)(void *), void *argument);

/* Skips the case under qemu-user, which lacks duplicate mappings and most advice. */
void require_real_kernel(void);

bool is_mapped(const void *address);
bool is_mapped_in_child(void *address);

/* The open descriptor whose pages begin at `block`, or -1. */
int descriptor_of(void *block);

#endif
