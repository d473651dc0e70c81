/* Decides which pages of a range are worth aliasing, and may be. No state. */
#include "os/pages.h"
#include "os/stacks.h"
#include "shim/alias/alias.h"
#include "util/log.h"
#include "util/size.h"

/* Below this a swap costs more than it saves. */
#define SMALLEST_ALIAS (16 * KIB)
/* Each takes a few of the 65,530 mappings that a process may have, and one more for each slice. */
enum {
    MOST_ALIASES = 4096
};

/* Write-combined pages cannot be executed. */
static bool can_alias(const struct vma *vma)
{
    return vma_is_anonymous(vma) && vma->protection == READ_WRITE;
}

struct alias_plan alias_plan(uintptr_t start, uintptr_t end)
{
    struct alias_plan best = {.obstacle = "it is too small to alias"};
    struct alias_plan stretch = {0};
    struct vma_reader reader;
    struct vma vma;

    start = page_up(start);
    end = page_down(end);
    if (end < start + max_size(SMALLEST_ALIAS, 2 * page_size()))
        return best;
    if (settings()->strategy == STRATEGY_MIRROR || settings()->alias_route == ROUTE_NONE)
        return (struct alias_plan){.obstacle = "aliases are turned off"};
    if (alias_total() >= MOST_ALIASES)
        return (struct alias_plan){.obstacle = "too many ranges are aliased already"};

    vma_open(&reader, start, end);
    while (vma_next(&reader, &vma)) {
        uintptr_t from = max_size(vma.start, start);
        uintptr_t to = can_alias(&vma) ? min_size(stacks_begin_in(&vma, from), end) : from;
        if (to <= from)
            continue;
        if (from != stretch.start + stretch.size)
            stretch = (struct alias_plan){.start = from};
        stretch.size = to - stretch.start;
        if (stretch.size > best.size)
            best = stretch;
    }
    if (!vma_close(&reader)) {
        static const char obstacle[] = "its mappings cannot be read from /proc";
        log_range(LOG_ERROR, start, end - start, "cannot be aliased: %s", obstacle);
        return (struct alias_plan){.obstacle = obstacle};
    }
    if (best.size < max_size(SMALLEST_ALIAS, 2 * page_size()))
        return (struct alias_plan){.obstacle =
                                       "a stack, code, or a shared or file mapping must stay"};
    return best;
}
