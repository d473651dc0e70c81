#include "shim/alias/swap.h"

#include "os/fault.h"
#include "os/page_holders.h"
#include "os/pages.h"
#include "report/report.h"
#include "shim/alias/move.h"
#include "shim/alias/pieces.h"
#include "util/size.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The most that one pause swaps, and so the most that exists twice. */
#define BATCH (32 * MIB)
enum {
    BETWEEN_PAUSES_NS = 1000000
};

const char swap_has_no_view[] = "pinned memory cannot be mapped twice";
static const char unswappable[] = "its pages could not be swapped";

static bool last_had_no_view;

struct touch {
    uintptr_t start;
    size_t size;
    int access;
};

UNCHECKED static void touch_pages(void *data)
{
    const struct touch *touch = data;

    for (uintptr_t at = touch->start; at < touch->start + touch->size; at += page_size())
        if (touch->access == PROT_WRITE)
            *(volatile char *)at = 0;
        else
            (void)*(volatile char *)at;
}

/*
 * Keeps page faults out of the pause. PROT_WRITE is for pages whose contents do not matter. False
 * if some cannot be had, as when their file was cut short: that would kill the helper.
 */
static bool fault_in(uintptr_t start, size_t size, int access)
{
    struct fault_scope scope;
    struct fault fault;

    if (access == PROT_WRITE && pages_populate(start, size))
        return true;
    fault_scope_open(&scope);
    bool touched = fault_try(touch_pages, &(struct touch){start, size, access}, &fault);
    fault_scope_close(&scope);
    return touched;
}

/* NULL, or why `work` has not run to its end. */
static const char *in_pause(pause_work_fn *work, struct alias *alias)
{
    fault_set_hole_remedy(move_awaits_repair);
    vma_forget();

    /* The helper shares our thread-local state. If it is killed, this ends its scope too. */
    READ_MAPPINGS_ONCE();
    const char *obstacle = pause_threads(work, alias);

    if (obstacle) {
        move_repair(alias);
        pieces_remove_marker();
    }
    return obstacle;
}

/* Empty, at `within`'s end, if nothing there is held as surely as `least`. */
static struct extent find_held(struct alias *alias, struct extent within,
                               enum holder_evidence least)
{
    struct page_holders holders =
        page_holders_find(alias->start + within.start, alias->start + within.end);

    alias->holder = holders.evidence >= least ? holders.name : NULL;
    alias->is_surely_held = holders.evidence == HOLDER_CERTAIN;
    return alias->holder ? (struct extent){holders.start - alias->start, holders.end - alias->start}
                         : (struct extent){within.end, within.end};
}

/* A sleeper on a shared futex would make its call again, which fails on nvmap's pages. */
static bool would_strand_sleeper(const struct pause *pause, const struct alias *alias)
{
    return syscall(SYS_futex, alias->pinned, FUTEX_WAKE, 1, NULL, NULL, 0) < 0 && errno == EFAULT &&
           pause_has_shared_sleeper(pause, alias->start + alias->size,
                                    alias->start + alias->planned_size);
}

static bool map_views(struct alias *alias)
{
    struct view proof_view = {0};
    struct fault_scope scope;

    fault_scope_open(&scope);
    last_had_no_view = !view_map(alias->pinned, alias->planned_size, &alias->view) ||
                       (view_inode_is_shared(&alias->view.file) &&
                        !view_map(alias->pinned, alias->planned_size, &proof_view));
    fault_scope_close(&scope);
    alias->proof_view = proof_view.address;
    return !last_had_no_view;
}

static const char *obstacle_to_swap_in(const struct pause *pause, struct alias *alias)
{
    /* A new block is in no earlier list of mappings, and the pause reads one anyway. */
    if (!alias->view.address && !map_views(alias))
        return swap_has_no_view;
    find_held(alias, (struct extent){alias->size, alias->planned_size}, HOLDER_UNKNOWN);
    if (!alias->holder && would_strand_sleeper(pause, alias))
        return "a thread waits on a shared futex there";
    return alias->holder;
}

static void swap_batch_in(const struct pause *pause, void *data)
{
    struct alias *alias = data;
    size_t end = min_size(alias->size + BATCH, alias->planned_size);
    READ_MAPPINGS_ONCE();

    alias->obstacle = obstacle_to_swap_in(pause, alias);
    while (!alias->obstacle) {
        if (!move_in(pause, alias, end - alias->size))
            alias->obstacle = unswappable;
        else if (alias->size == end || !pause_has_time(pause))
            return;
    }
    /* Now, since a refused move may have left a hole there that another thread could fill. */
    record_trim(alias, 0);
}

static void let_threads_run(void)
{
    nanosleep(&(struct timespec){.tv_nsec = BETWEEN_PAUSES_NS}, NULL);
}

void swap_in(struct alias *alias)
{
    vma_forget();
    /* A board that gives no view is not to pause the threads at every registration. */
    if (!fault_handler_ensure() || (last_had_no_view && !map_views(alias)))
        alias->obstacle = swap_has_no_view;
    for (size_t ready = 0; !alias->obstacle && alias->size < alias->planned_size;) {
        size_t end = min_size(alias->size + BATCH, alias->planned_size);
        size_t first_slice = alias->slice_count;

        if (ready)
            let_threads_run();
        /* A range that was aliased a moment ago has all its pages, as has its block. */
        bool has_pages =
            alias->keeps_pages || (fault_in(alias->pinned + ready, end - ready, PROT_WRITE) &&
                                   fault_in(alias->start + ready, end - ready, PROT_READ));
        ready = end;

        const char *obstacle = has_pages ? in_pause(swap_batch_in, alias) : unswappable;
        /* With no view to be had either, allowing the pause would not help. */
        if (obstacle && alias->size < alias->planned_size)
            alias->obstacle = alias->view.address || map_views(alias) ? obstacle : swap_has_no_view;
        record_empty_original_pages(alias, first_slice);
    }
    record_trim(alias, 0);
    report_count(COUNT_pinned_bytes_written, alias->size);
}

/* For pages that the program has unmapped. The record goes first, should the helper be killed. */
static void shrink(struct alias *alias, struct extent to)
{
    struct extent from = {alias->returned, alias->size};

    alias->returned = to.start;
    alias->size = to.end;
    pages_unmap(alias->original_pages + from.start, to.start - from.start);
    pages_unmap(alias->original_pages + to.end, from.end - to.end);
}

static void swap_part_out(const struct pause *pause, struct alias *alias, const struct piece *piece,
                          struct extent part)
{
    if (!move_out(pause, alias, piece, part))
        alias->obstacle = unswappable;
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
        shrink(alias, (struct extent){piece->offset, alias->size});
        swap_part_out(pause, alias, piece,
                      (struct extent){piece->offset, min_size(end, piece->offset + left)});
        if (alias->returned < end)
            return false;
        left -= end - piece->offset;
    }
    shrink(alias, (struct extent){max_size(limit, alias->returned), alias->size});
    return true;
}

/* From the end down, so that what is left stays one stretch. False if the pause is to end first. */
static bool swap_out_above(const struct pause *pause, struct alias *alias, size_t limit)
{
    for (size_t i = alias->piece_count; i-- > 0;) {
        const struct piece *piece = &alias->pieces[i];
        size_t first = max_size(piece->offset, limit);

        for (size_t end; first < (end = min_size(piece->offset + piece->size, alias->size));) {
            shrink(alias, (struct extent){alias->returned, end});
            swap_part_out(pause, alias, piece,
                          (struct extent){end - min_size(end - first, MIB), end});
            if (alias->obstacle || !pause_has_time(pause))
                return false;
        }
    }
    return true;
}

/* The program may have freed the range, so its mappings can be trusted only during the pause. */
static void swap_batch_out(const struct pause *pause, void *data)
{
    struct alias *alias = data;
    struct extent held = {alias->size, alias->size};
    READ_MAPPINGS_ONCE();

    if (!pieces_find(alias, PROOF_BY_MARKER)) {
        alias->obstacle = "its mappings cannot be read";
        return;
    }
    if (alias->piece_count)
        held = find_held(alias, (struct extent){alias->returned, alias->size}, HOLDER_POSSIBLE);
    if (swap_out_below(pause, alias, held.start) && swap_out_above(pause, alias, held.end))
        alias->obstacle = alias->holder;
}

/* A camera's buffer is held again and again, which is cheaper to learn with no pause. */
static bool is_still_held(struct alias *alias)
{
    struct extent all = {alias->returned, alias->size};
    struct extent held = alias->holder ? find_held(alias, all, HOLDER_POSSIBLE) : all;

    return alias->holder && held.start == all.start && held.end == all.end;
}

/* An alias that the program has unmapped needs no pause. */
static bool is_gone(struct alias *alias)
{
    return !alias->proof_view && pieces_find(alias, PROOF_BY_COMPARING) && !alias->piece_count;
}

static void prepare_original_pages(const struct alias *alias, struct extent part)
{
    bool is_worth_it = !alias->keeps_pages && alias->users &&
                       pages_are_mapped(alias->start + part.start, alias->start + part.end);
    uintptr_t pages = alias->original_pages + part.start;

    /* If their file was cut short, the bytes go to anonymous pages. */
    if ((is_worth_it || alias->has_file) && !fault_in(pages, part.end - part.start, PROT_WRITE))
        (void)!mmap((void *)pages, part.end - part.start, READ_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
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
        if (ready < end)
            prepare_original_pages(alias, (struct extent){ready, end});
        ready = end;

        alias->holder = NULL;
        alias->is_surely_held = false;
        const char *obstacle = in_pause(swap_batch_out, alias);
        if (obstacle && (alias->returned == alias->size || is_gone(alias)))
            shrink(alias, (struct extent){alias->size, alias->size});
        else if (obstacle)
            alias->obstacle = obstacle;
    }
    record_empty_original_pages(alias, 0);
    report_count(COUNT_pinned_bytes_read, size - (alias->size - alias->returned));
    return !alias->obstacle;
}
