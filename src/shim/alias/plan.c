/* Decides which pages of a range are worth aliasing, and may be. No state. */
#include "os/memory.h"
#include "os/pages.h"
#include "os/stacks.h"
#include "os/vma.h"
#include "shim/alias/alias.h"
#include "shim/alias/malloc_chunk.h"
#include "util/log.h"
#include "util/size.h"

#include <string.h>

/* Below this a swap costs more than it saves. */
#define SMALLEST_ALIAS max_size(16 * KIB, 2 * page_size())

static const char unreadable[] = "its mappings cannot be read from /proc";
static const char executable[] = "it is executable, as all memory is before Linux 5.8 in a program "
                                 "with an executable stack (link it with -z noexecstack)";
static const char must_stay[] = "a stack, a shared mapping or a read-only one must stay";

/*
 * A driver that pins a private mapping of a file makes every page the process's own, as an alias
 * does. A file that is not on a disk may be a device, or have huge pages, which do not move.
 */
static const char *obstacle_in(const struct vma *vma)
{
    if (vma->shared || !(vma->protection & PROT_WRITE) ||
        !strncmp(vma->name, "[stack", strlen("[stack")))
        return must_stay;
    if (vma->protection & PROT_EXEC)
        return executable;
    if (vma->protection != READ_WRITE)
        return must_stay;
    return vma->inode && !memory_is_on_disk(vma->device) ? "it maps a file that is not on a disk"
                                                         : NULL;
}

/* A stretch's last mapping may go on past `end`, up to the top of a thread's stack. */
static void keep_longer(struct alias_plan *best, struct alias_plan stretch, uintptr_t end)
{
    if (stretch.size <= best->size)
        return;
    end = min_size(stacks_begin_in(stretch.start, stretch.start + stretch.size), end);
    stretch.size = end - stretch.start;
    if (stretch.size > best->size)
        *best = stretch;
}

static struct alias_plan longest_stretch(struct page_span pages)
{
    struct alias_plan best = {0}, stretch = {0};
    const char *obstacle = must_stay;
    struct vma_reader reader;
    struct vma vma;

    vma_open(&reader, pages.start, pages.end);
    while (vma_next(&reader, &vma)) {
        const char *own_obstacle = obstacle_in(&vma);
        if (own_obstacle) {
            obstacle = own_obstacle;
            continue;
        }
        if (vma.start != stretch.start + stretch.size) {
            keep_longer(&best, stretch, pages.end);
            stretch = (struct alias_plan){.start = max_size(vma.start, pages.start)};
        }
        stretch.size = vma.end - stretch.start;
        stretch.has_file |= vma.inode != 0;
    }
    if (!vma_close(&reader))
        return (struct alias_plan){.obstacle = unreadable};
    keep_longer(&best, stretch, pages.end);
    return best.size < SMALLEST_ALIAS ? (struct alias_plan){.obstacle = obstacle} : best;
}

struct alias_plan alias_plan(uintptr_t start, uintptr_t end)
{
    if (page_down(end) < page_up(start) + SMALLEST_ALIAS)
        return (struct alias_plan){.obstacle = "it is too small to alias"};
    if (settings()->strategy == STRATEGY_MIRROR || settings()->alias_route == ROUTE_NONE)
        return (struct alias_plan){.obstacle = "aliases are turned off"};
    if (alias_total() >= MOST_ALIASES)
        return (struct alias_plan){.obstacle = "too many ranges are aliased already"};

    struct alias_plan plan = longest_stretch(malloc_chunk_own_pages(start, end));
    if (plan.obstacle == unreadable || plan.obstacle == executable)
        log_range(LOG_ERROR, start, end - start, "cannot be aliased: %s", plan.obstacle);
    if (plan.size) {
        end = min_size(plan.start + plan.size, end);
        plan.start = max_size(plan.start, start);
        plan.size = end - plan.start;
    }
    return plan;
}
