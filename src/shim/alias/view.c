#include "shim/alias/view.h"

#include "os/fault.h"
#include "os/pages.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    REMEMBERED_BLOCKS = 61,
    CANDIDATES = 256
};

struct __attribute__((packed)) unaligned {
    char skipped;
    uint64_t word;
};

/* The descriptor that each block last had, hashed by address. The marker still decides. */
static atomic_int last_descriptors[REMEMBERED_BLOCKS];

struct attempt {
    uintptr_t pinned;
    size_t size;
    struct vma vma; /* the driver's own mapping */
    uintptr_t view;
    bool agrees;
};

/* Only our own block is written: the view may turn out to be somebody else's buffer. */
UNCHECKED static void compare_markers(void *data)
{
    struct attempt *attempt = data;
    const size_t places[] = {0, attempt->size - sizeof(uint64_t)};
    uint64_t marker = attempt->pinned * 0x9e3779b97f4a7c15ULL;

    attempt->agrees = true;
    for (size_t i = 0; i < 2 * COUNT_OF(places); i++) {
        marker = ~marker;
        *(volatile uint64_t *)(attempt->pinned + places[i / 2]) = marker;
        /* A system call orders the two accesses, whatever the memory's cache attributes. */
        syscall(SYS_getpid);
        attempt->agrees &= *(volatile uint64_t *)(attempt->view + places[i / 2]) == marker;
    }
    /* Memory that is mapped as a device's takes aligned accesses only, and faults here. */
    (void)((const volatile struct unaligned *)attempt->view)->word;
}

static bool keep_if_proved(struct attempt *attempt, void *view)
{
    struct fault fault;

    if (view == MAP_FAILED)
        return false;
    attempt->view = (uintptr_t)view;
    bool proved = fault_try(compare_markers, attempt, &fault) && attempt->agrees;
    if (!proved)
        pages_unmap(attempt->view, attempt->size);
    return proved;
}

static bool by_mremap(struct attempt *attempt)
{
    return keep_if_proved(attempt,
                          mremap((void *)attempt->pinned, 0, attempt->size, MREMAP_MAYMOVE));
}

bool view_inode_is_shared(const struct vma *vma)
{
    return !strncmp(vma->name, "anon_inode:", strlen("anon_inode:"));
}

static uint64_t file_offset(const struct attempt *attempt)
{
    return attempt->vma.offset + (attempt->pinned - attempt->vma.start);
}

static bool try_descriptor(struct attempt *attempt, int descriptor)
{
    char link[48];
    char name[sizeof attempt->vma.name] = {0};
    struct stat file;

    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", descriptor);
    if (readlink(link, name, sizeof name - 1) <= 0 || strcmp(name, attempt->vma.name) != 0 ||
        fstat(descriptor, &file) || file.st_ino != attempt->vma.inode)
        return false;

    off_t offset = (off_t)file_offset(attempt);
    return keep_if_proved(
        attempt, mmap(NULL, attempt->size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, offset));
}

/* The highest descriptors below a limit, in a ring. */
struct candidates {
    int below;
    size_t count;
    int numbers[CANDIDATES];
};

static bool note_candidate(int descriptor, void *data)
{
    struct candidates *candidates = data;

    if (descriptor >= candidates->below)
        return true;
    candidates->numbers[candidates->count++ % CANDIDATES] = descriptor;
    return false;
}

/* Highest first: the block is new, and nvmap walks a buffer's pages whenever it is mapped. */
static bool by_descriptor(struct attempt *attempt)
{
    atomic_int *last = &last_descriptors[attempt->vma.start / page_size() % REMEMBERED_BLOCKS];
    struct candidates candidates = {.below = INT_MAX};

    if (try_descriptor(attempt, *last))
        return true;
    do {
        candidates.count = 0;
        numbered_entries("/proc/thread-self/fd", note_candidate, &candidates);
        for (size_t i = 1; i <= min_size(candidates.count, CANDIDATES); i++) {
            candidates.below = candidates.numbers[(candidates.count - i) % CANDIDATES];
            if (try_descriptor(attempt, candidates.below)) {
                *last = candidates.below;
                return true;
            }
        }
    } while (candidates.count > CANDIDATES);
    return false;
}

bool view_map(uintptr_t pinned, size_t size, struct view *view)
{
    enum alias_route wanted = settings()->alias_route;
    struct attempt attempt = {.pinned = pinned, .size = size};

    /* Duplicating a private mapping would give unrelated pages, on old kernels without an error. */
    if (!vma_at(pinned, &attempt.vma) || !attempt.vma.shared || attempt.vma.end < pinned + size)
        return false;
    if (wanted != ROUTE_DESCRIPTOR && by_mremap(&attempt))
        view->route = ROUTE_MREMAP;
    else if (wanted != ROUTE_MREMAP && by_descriptor(&attempt))
        view->route = ROUTE_DESCRIPTOR;
    else
        return false;

    /*
     * A child must never write through to its parent, even one made by a raw clone. The program may
     * have kept these bytes from core dumps, which only smaps would tell, and that is slow to read.
     */
    uintptr_t start = attempt.view;
    if (pages_advise(start, start + size, MADV_DONTFORK) &&
        pages_advise(start, start + size, MADV_DONTDUMP)) {
        view->address = start;
        view->file = attempt.vma;
        view->file_offset = file_offset(&attempt);
        return true;
    }
    pages_unmap(start, size);
    return false;
}
