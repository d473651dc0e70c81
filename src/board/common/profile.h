/* The board being modelled: its facts, with the PINSHIM_BOARD_* overrides. Constant once loaded. */
#ifndef PINSHIM_BOARD_PROFILE_H
#define PINSHIM_BOARD_PROFILE_H

#include <stdbool.h>
#include <stddef.h>

enum {
    BOARD_MAX_DEVICES = 16
};

/* Which second mapping of pinned memory can be had. */
enum alias_route {
    ALIAS_MREMAP,
    ALIAS_DESCRIPTOR,
    ALIAS_NONE,
};

struct profile {
    const char *name;
    int major, minor;        /* compute capability */
    bool tegra;              /* integrated, and registered memory has two addresses */
    bool shares_page_tables; /* but for this: the GPU can use any host address */
    bool two_addresses;      /* over a real driver too, registered memory gets a second address */
    bool refuses_all;        /* every registration gets NOT_SUPPORTED */
    bool old_kernel;         /* mappings follow the rules of Linux 4.9 and nvmap */
    bool has_module;         /* pinned memory is the kernel module's, which needs no imitation */
    bool uncached;           /* and an unaligned access to it faults */
    bool one_vma;            /* a range must end in the VMA where it starts */
    bool lacks_read_only;    /* the READ_ONLY flag gets NOT_SUPPORTED */
    int refusal;             /* the code for max_range and one_vma */
    size_t max_range;        /* ranges of this size and more are refused; 0 is no limit */
    size_t max_pinned;       /* of registered and allocated bytes together; 0 is no limit */
    size_t granule;          /* registrations may not share a page of this size; 0 lets them */
    enum alias_route alias;
    int devices;
};

extern struct profile board;

/* Reads the environment. False, after a message on stderr, if a setting is wrong. */
bool profile_load(void);

#endif
