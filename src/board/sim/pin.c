#include "board/sim/pin.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "board/common/util.h"
#include "board/sim/address.h"

enum {
    POLICY_DEFAULT = 0,
    POLICY_PREFERRED = 1,
    POLICY_LOCAL = 4,
    POLICY_OF_ADDRESS = 2
};

/* A duplicate or a tag costs up to two VMAs, of which a process has about 65,000. */
enum {
    MAX_HOLDS = 4096
};

static unsigned holds;

static int policy_at(uintptr_t address)
{
    int policy = -1;
    syscall(SYS_get_mempolicy, &policy, NULL, 0UL, address, (unsigned long)POLICY_OF_ADDRESS);
    /* Kernels before 5.14 report the local policy as a preferred one. */
    return policy == POLICY_PREFERRED ? POLICY_LOCAL : policy;
}

static bool set_policy(struct span span, unsigned long policy)
{
    return syscall(SYS_mbind, span.start, span.size, policy, NULL, 0UL, 0UL) == 0;
}

static void duplicate(struct pin *pin)
{
    char *second = mremap((void *)pin->pages.start, 0, pin->pages.size, MREMAP_MAYMOVE);
    if (second == MAP_FAILED)
        return;
    madvise(second, pin->pages.size, MADV_DONTFORK);
    pin->duplicate = second;
    holds++;
}

static void tag(struct pin *pin, struct span range)
{
    uintptr_t first = round_up(range.start, page_size());
    uintptr_t end = round_down(range.start + range.size, page_size());
    struct span whole = {first, end - first};
    if (end <= first || policy_at(first) != POLICY_DEFAULT || !set_policy(whole, POLICY_LOCAL))
        return;
    pin->tagged = whole;
    holds++;
}

void pin_take(struct pin *pin, struct span range, const struct vma_survey *survey)
{
    uintptr_t first = round_down(range.start, page_size());
    *pin = (struct pin){.pages = {first, round_up(range.start + range.size, page_size()) - first}};
    if (holds == MAX_HOLDS)
        return;
    if (!survey->shared)
        tag(pin, range);
    else if (survey->count == 1)
        duplicate(pin);
}

void pin_drop(struct pin *pin)
{
    if (pin->duplicate || pin->tagged.size)
        holds--;
    if (pin->duplicate)
        munmap(pin->duplicate, pin->pages.size);
    if (pin->orphans)
        munmap(pin->orphans, pin->pages.size);
    if (pin->tagged.size && policy_at(pin->tagged.start) == POLICY_LOCAL)
        set_policy(pin->tagged, POLICY_DEFAULT);
}

/* Has the kernel try the access, on a word that it leaves as it is. */
bool host_is_accessible(uintptr_t address, bool write)
{
    uint32_t unused = 0;
    uintptr_t word = round_down(address, sizeof unused);
    long result = write ? syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0UL, word,
                                  FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0))
                        : syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0UL, &unused, 0);
    return result >= 0 || errno != EFAULT;
}

/* A partial page at either end is judged by the whole page next to it. */
static bool is_original(const struct pin *pin, uintptr_t address, bool write)
{
    uintptr_t last = pin->tagged.start + pin->tagged.size - 1;
    if (!pin->tagged.size)
        return host_is_accessible(address, write);
    return policy_at(smaller(larger(address, pin->tagged.start), last)) == POLICY_LOCAL;
}

static bool still_there(const struct pin *pin, uintptr_t address, size_t size, bool write)
{
    uintptr_t first = round_down(address, page_size());
    return syscall(SYS_msync, first, address + size - first, MS_ASYNC) == 0 &&
           is_original(pin, address, write) && is_original(pin, address + size - 1, write);
}

char *pin_reach(struct pin *pin, uintptr_t address, size_t *size, bool write)
{
    size_t offset = address - pin->pages.start;
    if (pin->duplicate)
        return pin->duplicate + offset;
    /* Only the ends of a stretch are checked for the tag, so keep it short. */
    *size = smaller(*size, 256 * KIB - address % (256 * KIB));
    if (still_there(pin, address, *size, write))
        return (char *)address;
    *size = smaller(*size, page_size() - address % page_size());
    if (still_there(pin, address, *size, write))
        return (char *)address;
    if (!pin->orphans)
        pin->orphans = pages_new(pin->pages.size);
    return pin->orphans ? pin->orphans + offset : NULL;
}
