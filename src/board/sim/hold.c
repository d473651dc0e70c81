#include "board/sim/hold.h"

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

static void duplicate(struct hold *hold)
{
    char *second = mremap((void *)hold->pages.start, 0, hold->pages.size, MREMAP_MAYMOVE);
    if (second == MAP_FAILED)
        return;
    madvise(second, hold->pages.size, MADV_DONTFORK);
    hold->duplicate = second;
    holds++;
}

static void tag(struct hold *hold, struct span range)
{
    uintptr_t first = round_up(range.start, page_size());
    uintptr_t end = round_down(range.start + range.size, page_size());
    struct span whole = {first, end - first};
    if (end <= first || policy_at(first) != POLICY_DEFAULT || !set_policy(whole, POLICY_LOCAL))
        return;
    hold->tagged = whole;
    holds++;
}

void hold_take(struct hold *hold, struct span range, const struct vma_survey *survey)
{
    uintptr_t first = round_down(range.start, page_size());
    *hold =
        (struct hold){.pages = {first, round_up(range.start + range.size, page_size()) - first}};
    if (holds == MAX_HOLDS)
        return;
    if (!survey->shared)
        tag(hold, range);
    else if (survey->count == 1)
        duplicate(hold);
}

void hold_drop(struct hold *hold)
{
    if (hold->duplicate || hold->tagged.size)
        holds--;
    if (hold->duplicate)
        munmap(hold->duplicate, hold->pages.size);
    if (hold->orphans)
        munmap(hold->orphans, hold->pages.size);
    if (hold->tagged.size && policy_at(hold->tagged.start) == POLICY_LOCAL)
        set_policy(hold->tagged, POLICY_DEFAULT);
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
static bool is_original(const struct hold *hold, uintptr_t address, bool write)
{
    uintptr_t last = hold->tagged.start + hold->tagged.size - 1;
    if (!hold->tagged.size)
        return host_is_accessible(address, write);
    return policy_at(smaller(larger(address, hold->tagged.start), last)) == POLICY_LOCAL;
}

static bool still_there(const struct hold *hold, uintptr_t address, size_t size, bool write)
{
    uintptr_t first = round_down(address, page_size());
    return syscall(SYS_msync, first, address + size - first, MS_ASYNC) == 0 &&
           is_original(hold, address, write) && is_original(hold, address + size - 1, write);
}

char *hold_reach(struct hold *hold, uintptr_t address, size_t *size, bool write)
{
    size_t offset = address - hold->pages.start;
    if (hold->duplicate)
        return hold->duplicate + offset;
    /* Only the ends of a stretch are checked for the tag, so keep it short. */
    *size = smaller(*size, 256 * KIB - address % (256 * KIB));
    if (still_there(hold, address, *size, write))
        return (char *)address;
    *size = smaller(*size, page_size() - address % page_size());
    if (still_there(hold, address, *size, write))
        return (char *)address;
    if (!hold->orphans)
        hold->orphans = pages_new(hold->pages.size);
    return hold->orphans ? hold->orphans + offset : NULL;
}
