/*
 * Finds pages that the kernel holds for I/O. A holder goes on using the pages that it was given,
 * so they must not be replaced under it. Keeps no state, takes no lock and allocates nothing: it
 * may run while all other threads are stopped, and only then does its answer stay true.
 */
#ifndef PINSHIM_OS_PAGE_HOLDERS_H
#define PINSHIM_OS_PAGE_HOLDERS_H

#include <stdint.h>

/* In rising order of what is known against replacing the pages. */
enum holder_evidence {
    HOLDER_NONE,     /* none that shows: vmsplice and MSG_ZEROCOPY never do */
    HOLDER_UNKNOWN,  /* none was seen, but part of /proc is unreadable, or a userfaultfd is open */
    HOLDER_POSSIBLE, /* the process has a holder that does not tell its addresses */
    HOLDER_CERTAIN
};

struct page_holders {
    enum holder_evidence evidence;
    const char *name;     /* a constant for the log, such as "a V4L2 device", or NULL */
    uintptr_t start, end; /* whole pages, around all of the range that may be held */
};

/* Asks about the pages that overlap [start, end). Keeps errno. */
struct page_holders page_holders_find(uintptr_t start, uintptr_t end);

#endif
