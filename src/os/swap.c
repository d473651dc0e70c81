#include "os/swap.h"

#include "os/fault.h"
#include "os/pages.h"
#include "os/threads.h"
#include "util/size.h"

#include <pthread.h>
#include <sys/mman.h>

/* A slice bounds both the writers' wait and the memory that exists twice. */
#define SLICE (2 * MIB)

bool swap_is_safe(void)
{
    return fault_handler_ensure() && fault_masks_were_true(threads_can_take_faults);
}

static bool protect(uintptr_t start, size_t size, int protection)
{
    return !mprotect((void *)start, size, protection);
}

bool swap_rebuild(uintptr_t target, uintptr_t contents, size_t size, int protection)
{
    if (mmap((void *)target, size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
        MAP_FAILED)
        return false;
    pages_copy(target, contents, size);
    return protection == READ_WRITE || protect(target, size, protection);
}

/* Nothing here may allocate or call the driver: a held writer may own their locks. */
static bool replace(const struct swap *slice)
{
    bool ordinary = slice->protection == READ_WRITE;
    int frozen = (slice->protection & ~PROT_WRITE) | PROT_READ;

    if (protect(slice->target, slice->size, frozen)) {
        pages_copy(slice->contents, slice->target, slice->size);
        if ((ordinary || protect(slice->replacement, slice->size, slice->protection)) &&
            pages_move(slice->replacement, slice->target, slice->size))
            return true;
        if (!ordinary)
            protect(slice->replacement, slice->size, READ_WRITE);
        /* Old kernels unmap the destination before they find that they must refuse. */
        if (!pages_are_mapped(slice->target, slice->target + slice->size))
            swap_rebuild(slice->target, slice->contents, slice->size, slice->protection);
    }
    protect(slice->target, slice->size, slice->protection);
    return false;
}

size_t swap_pages(const struct swap *swap)
{
    size_t done = 0;
    sigset_t mask;

    /* One of the program's signal handlers could write to the slice, and wait for itself. */
    thread_block_signals(&mask);
    while (done < swap->size && fault_handler_ensure()) {
        uintptr_t target = swap->target + done;
        struct swap slice = {target, swap->replacement + done, swap->contents + done,
                             min_size(swap->size - done, SLICE - target % SLICE), swap->protection};

        if (slice.contents == slice.replacement)
            pages_populate(slice.contents, slice.size);
        fault_hold_writers();
        bool replaced = replace(&slice);
        fault_release_writers();
        if (!replaced)
            break;
        done += slice.size;
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return done;
}
