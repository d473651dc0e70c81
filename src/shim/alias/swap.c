#include "shim/alias/swap.h"

#include "os/page_holders.h"
#include "os/pages.h"
#include "os/pause/pause.h"
#include "report/report.h"
#include "shim/alias/pieces.h"
#include "util/size.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The most that one pause swaps, and so the most that exists twice. */
#define BATCH (32 * MIB)
enum {
    BETWEEN_PAUSES_NS = 1000000,
    ADVICE_POPULATE_READ = 22 /* Linux 5.14 */
};

static const char unswappable[] = "its pages could not be swapped";

/* For pages whose contents do not matter. */
UNCHECKED static void fault_in(uintptr_t start, size_t size)
{
    if (pages_populate(start, size))
        return;
    for (size_t at = 0; at < size; at += page_size())
        *(volatile char *)(start + at) = 0;
}

/* Offsets into an alias. */
struct extent {
    size_t start, end;
};

/* Empty, at `within`'s end, if nothing there is held as surely as `least`. */
static struct extent find_held(struct alias *alias, struct extent within, enum hold least)
{
    struct page_holders holders =
        page_holders_find(alias->start + within.start, alias->start + within.end);

    alias->holder = holders.hold >= least ? holders.name : NULL;
    return alias->holder ? (struct extent){holders.start - alias->start, holders.end - alias->start}
                         : (struct extent){within.end, within.end};
}

/* Its futex call would start again, and fail: nvmap's pages belong to no file. */
static bool would_strand_sleeper(const struct pause *pause, const struct alias *alias)
{
    return syscall(SYS_futex, alias->pinned, FUTEX_WAKE, 1, NULL, NULL, 0) < 0 && errno == EFAULT &&
           pause_has_shared_sleeper(pause, alias->start + alias->size,
                                    alias->start + alias->planned_size);
}

/* A mapping that was never written to forgets where it came from, and would not merge again. */
UNCHECKED static void write_first_byte(uintptr_t page)
{
    *(volatile char *)page = *(volatile char *)page;
}

static bool swap_slice_in(const struct pause *pause, struct alias *alias, size_t most)
{
    uintptr_t target = alias->start + alias->size;
    uintptr_t original_pages = alias->original_pages + alias->size;
    struct vma vma;

    if (!vma_at(target, &vma) || !vma_is_anonymous(&vma) || vma.protection != READ_WRITE)
        return false;
    write_first_byte(target);
    size_t size =
        pause_copy(pause, alias->pinned + alias->size, target, min_size(vma.end - target, most));
    if (!pages_move(target, original_pages, size))
        return false;
    if (!pages_move(alias->view.address + alias->size, target, size)) {
        pages_install(target, original_pages, size, READ_WRITE);
        return false;
    }
    alias->size += size;
    alias->slices[alias->slice_count++] = (struct slice){.end = alias->size};
    return true;
}

static void unmap_unused(struct alias *alias)
{
    pages_unmap(alias->original_pages + alias->size, alias->planned_size - alias->size);
    pages_unmap(alias->view.address + alias->size, alias->planned_size - alias->size);
}

static void swap_batch_in(const struct pause *pause, void *data)
{
    struct alias *alias = data;
    size_t end = min_size(alias->size + BATCH, alias->planned_size);

    find_held(alias, (struct extent){alias->size, alias->planned_size}, HOLD_UNKNOWN);
    alias->obstacle = alias->holder;
    if (!alias->obstacle && would_strand_sleeper(pause, alias))
        alias->obstacle = "a thread waits on a shared futex there";
    while (!alias->obstacle) {
        if (!swap_slice_in(pause, alias, end - alias->size))
            alias->obstacle = unswappable;
        else if (alias->size == end || !pause_has_time(pause))
            return;
    }
    /* Now, since a refused move may have left a hole among them that another thread could fill. */
    unmap_unused(alias);
}

static void let_threads_run(void)
{
    nanosleep(&(struct timespec){.tv_nsec = BETWEEN_PAUSES_NS}, NULL);
}

void swap_in(struct alias *alias)
{
    for (size_t ready = 0; !alias->obstacle && alias->size < alias->planned_size;) {
        size_t end = min_size(alias->size + BATCH, alias->planned_size);
        size_t first_slice = alias->slice_count;

        if (ready)
            let_threads_run();
        /* A range that was aliased a moment ago has all its pages, as has its block. */
        if (!alias->keeps_pages) {
            fault_in(alias->pinned + ready, end - ready);
            pages_advise(alias->start + ready, alias->start + end, ADVICE_POPULATE_READ);
        }
        ready = end;

        const char *obstacle = pause_threads(swap_batch_in, alias);
        if (obstacle) {
            alias->obstacle = obstacle;
            unmap_unused(alias);
        }
        record_empty_original_pages(alias, first_slice);
    }
    report_count(COUNT_pinned_bytes_written, alias->size);
}

static void discard_original_pages_until(struct alias *alias, size_t offset)
{
    pages_unmap(alias->original_pages + alias->returned, offset - alias->returned);
    alias->returned = offset;
}

/* Swaps the first of these bytes of a piece. Returns how many, or 0 at an obstacle. */
static size_t swap_part_out(const struct pause *pause, struct alias *alias,
                            const struct piece *piece, struct extent part)
{
    uintptr_t start = piece->start + (part.start - piece->offset);
    uintptr_t original_pages = alias->original_pages + part.start;
    bool hidden = !(piece->protection & PROT_READ);

    if (!hidden || !mprotect((void *)start, part.end - part.start, PROT_READ)) {
        size_t size = pause_copy(pause, original_pages, start, part.end - part.start);
        if (hidden)
            mprotect((void *)start, part.end - part.start, piece->protection);
        if (piece->slice->was_locked)
            syscall(SYS_mlock, original_pages, size);
        if (pages_install(start, original_pages, size, piece->protection))
            return size;
    }
    alias->obstacle = unswappable;
    return 0;
}

/* False if the pause is to end first. */
static bool swap_out_below(const struct pause *pause, struct alias *alias, size_t limit)
{
    size_t left = BATCH;

    for (size_t i = 0; i < alias->piece_count && alias->pieces[i].offset < limit; i++) {
        const struct piece *piece = &alias->pieces[i];
        size_t end = min_size(piece->offset + piece->size, limit);

        if (piece->offset < alias->returned) {
            alias->is_mapped_twice = true;
            continue;
        }
        if (i && (!left || !pause_has_time(pause)))
            return false;
        discard_original_pages_until(alias, piece->offset);
        alias->returned +=
            swap_part_out(pause, alias, piece,
                          (struct extent){piece->offset, min_size(end, piece->offset + left)});
        if (alias->returned < end)
            return false;
        left -= end - piece->offset;
    }
    discard_original_pages_until(alias, max_size(limit, alias->returned));
    return true;
}

/* From the end down, so that what is left stays one stretch. False if the pause is to end first. */
static bool swap_out_above(const struct pause *pause, struct alias *alias, size_t limit)
{
    for (size_t i = alias->piece_count; i-- > 0;) {
        const struct piece *piece = &alias->pieces[i];
        size_t first = max_size(piece->offset, limit);

        for (size_t end; first < (end = min_size(piece->offset + piece->size, alias->size));) {
            size_t start = end - min_size(end - first, MIB);

            pages_unmap(alias->original_pages + end, alias->size - end);
            alias->size = end;
            for (size_t at = start; at < end && !alias->obstacle;)
                at += swap_part_out(pause, alias, piece, (struct extent){at, end});
            if (alias->obstacle)
                return false;
            alias->size = start;
            if (!pause_has_time(pause))
                return false;
        }
    }
    return true;
}

/* The program may have freed the range, so only now do its mappings hold still. */
static void swap_batch_out(const struct pause *pause, void *data)
{
    struct alias *alias = data;
    struct extent held = {alias->size, alias->size};

    alias->holder = NULL;
    if (!pieces_find(alias, PROOF_BY_MARKER)) {
        alias->obstacle = "its mappings cannot be read";
        return;
    }
    if (alias->piece_count)
        held = find_held(alias, (struct extent){alias->returned, alias->size}, HOLD_POSSIBLE);
    if (swap_out_below(pause, alias, held.start) && swap_out_above(pause, alias, held.end))
        alias->obstacle = alias->holder;
}

/* A camera's buffer is held again and again, which is cheaper to learn with no pause. */
static bool is_still_held(struct alias *alias)
{
    struct extent all = {alias->returned, alias->size};
    struct extent held = alias->holder ? find_held(alias, all, HOLD_POSSIBLE) : all;

    return alias->holder && held.start == all.start && held.end == all.end;
}

/* Then there is nothing to swap, and no need of a pause. */
static bool is_gone(struct alias *alias)
{
    return !alias->proof_view && pieces_find(alias, PROOF_BY_COMPARING) && !alias->piece_count;
}

bool swap_out(struct alias *alias)
{
    size_t size = alias->size - alias->returned;
    size_t ready = alias->returned;

    if (is_still_held(alias))
        return false;
    for (alias->obstacle = NULL; !alias->obstacle && alias->returned < alias->size;) {
        size_t end = min_size(alias->returned + BATCH, alias->size);

        if (alias->size - alias->returned < size)
            let_threads_run();
        ready = max_size(ready, alias->returned);
        if (!alias->keeps_pages && !alias->is_put_off && ready < end &&
            pages_are_mapped(alias->start + ready, alias->start + end))
            fault_in(alias->original_pages + ready, end - ready);
        ready = end;

        const char *obstacle = pause_threads(swap_batch_out, alias);
        if (obstacle && is_gone(alias))
            discard_original_pages_until(alias, alias->size);
        else if (obstacle)
            alias->obstacle = obstacle;
    }
    record_empty_original_pages(alias, 0);
    report_count(COUNT_pinned_bytes_read, size - (alias->size - alias->returned));
    return !alias->obstacle;
}
