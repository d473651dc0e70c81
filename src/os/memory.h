/* Tells what kind of memory a range is, as a driver would find when it pinned it. No state. */
#ifndef PINSHIM_OS_MEMORY_H
#define PINSHIM_OS_MEMORY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A range of mixed kinds has the last of them in this order. */
enum memory_kind {
    MEMORY_UNSEEN, /* not looked at */
    MEMORY_PRIVATE,
    MEMORY_PRIVATE_FILE,
    MEMORY_SHARED,
    MEMORY_SHARED_DISK, /* the kernel lets no driver pin it for writing */
    MEMORY_DMA_BUF,     /* may be uncached, where an exclusive instruction faults */
    MEMORY_DEVICE,      /* no ordinary pages behind it */
    MEMORY_INACCESSIBLE,
};

struct memory {
    enum memory_kind kind;
    bool writable;
};

/* `shared_part`, if given, hears of each shared mapping's first address within the range. */
struct memory memory_inspect(uintptr_t start, uintptr_t end,
                             void (*shared_part)(uintptr_t address, void *data), void *data);
/* Faults its page in for writing, and changes no byte. */
void memory_touch(uintptr_t address);
/* Whether files of this device are on a disk, and so no shared memory. */
bool memory_is_on_disk(dev_t device);
const char *memory_kind_name(enum memory_kind kind);

#endif
