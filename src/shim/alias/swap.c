#include "shim/alias/swap.h"

#include "os/holders.h"
#include "os/pages.h"
#include "os/pause.h"
#include "shim/alias/pieces.h"
#include "util/report.h"
#include "util/size.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The most that one pause swaps, and so the most that exists twice. */
#define BATCH (32 * MIB)
/* Between looks at the clock. A Nano takes 2 ms to read this much pinned memory. */
#define STEP MIB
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

/* Returns how many bytes there was time for, which is at least one step. */
static size_t copy_while_time(const struct pause *pause, uintptr_t to, uintptr_t from, size_t size)
{
    size_t done = 0;

    do {
        size_t step = min_size(size - done, STEP - (from + done) % STEP);
        pages_copy(to + done, from + done, step);
        done += step;
    } while (done < size && pause_has_time(pause));
    return done;
}

static bool is_held(struct alias *alias, size_t from, size_t to, enum hold least)
{
    struct holders holders = holders_find(alias->start + from, alias->start + to);

    alias->obstacle = alias->holder = holders.hold >= least ? holders.name : NULL;
    return alias->holder;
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
    uintptr_t parked = alias->parked + alias->size;
    struct vma vma;

    if (!vma_at(target, &vma) || !vma_is_anonymous(&vma) || vma.protection != READ_WRITE)
        return false;
    write_first_byte(target);
    size_t size = copy_while_time(pause, alias->pinned + alias->size, target,
                                  min_size(vma.end - target, most));
    if (!pages_move(target, parked, size))
        return false;
    if (!pages_move(alias->view.address + alias->size, target, size)) {
        pages_install(target, parked, size, READ_WRITE);
        return false;
    }
    alias->size += size;
    alias->slices[alias->slice_count++] = (struct slice){.end = alias->size};
    return true;
}

static void unmap_unused(struct alias *alias)
{
    pages_unmap(alias->parked + alias->size, alias->planned_size - alias->size);
    pages_unmap(alias->view.address + alias->size, alias->planned_size - alias->size);
}

static void swap_batch_in(const struct pause *pause, void *data)
{
    struct alias *alias = data;
    size_t end = min_size(alias->size + BATCH, alias->planned_size);

    if (!is_held(alias, alias->size, alias->planned_size, HOLD_UNKNOWN) &&
        would_strand_sleeper(pause, alias))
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
        fault_in(alias->pinned + ready, end - ready);
        pages_advise(alias->start + ready, alias->start + end, ADVICE_POPULATE_READ);
        ready = end;

        const char *obstacle = pause_threads(swap_batch_in, alias);
        if (obstacle) {
            alias->obstacle = obstacle;
            unmap_unused(alias);
        }
        record_empty_parked(alias, first_slice);
    }
    report_count(COUNT_pinned_bytes_written, alias->size);
}

static void discard_parked_until(struct alias *alias, size_t offset)
{
    pages_unmap(alias->parked + alias->returned, offset - alias->returned);
    alias->returned = offset;
}

static bool swap_piece_out(const struct pause *pause, struct alias *alias,
                           const struct piece *piece, size_t most)
{
    uintptr_t parked = alias->parked + piece->offset;
    bool hidden = !(piece->protection & PROT_READ);

    if (hidden && mprotect((void *)piece->start, piece->size, PROT_READ))
        return false;
    size_t size = copy_while_time(pause, parked, piece->start, min_size(piece->size, most));
    if (hidden)
        mprotect((void *)piece->start, piece->size, piece->protection);
    if (piece->slice->was_locked)
        syscall(SYS_mlock, parked, size);
    if (!pages_install(piece->start, parked, size, piece->protection))
        return false;
    alias->returned += size;
    return true;
}

/* The program may have freed the range, so only now do its mappings hold still. */
static void swap_batch_out(const struct pause *pause, void *data)
{
    struct alias *alias = data;
    size_t left = BATCH;

    if (!pieces_find(alias, PROOF_BY_MARKER)) {
        alias->obstacle = "its mappings cannot be read";
        return;
    }
    if (alias->piece_count && is_held(alias, alias->returned, alias->size, HOLD_POSSIBLE))
        return;
    for (size_t i = 0; i < alias->piece_count; i++) {
        const struct piece *piece = &alias->pieces[i];

        if (piece->offset < alias->returned) {
            alias->is_mapped_twice = true;
            continue;
        }
        if (i && (!left || !pause_has_time(pause)))
            return;
        discard_parked_until(alias, piece->offset);
        if (!swap_piece_out(pause, alias, piece, left))
            alias->obstacle = unswappable;
        if (alias->returned < piece->offset + piece->size)
            return;
        left -= piece->size;
    }
    discard_parked_until(alias, alias->size);
}

/* Then there is nothing to swap, and no need of a pause. */
static bool is_gone(struct alias *alias)
{
    return !alias->witness && pieces_find(alias, PROOF_BY_COMPARING) && !alias->piece_count;
}

bool swap_out(struct alias *alias)
{
    size_t first = alias->returned;
    size_t ready = first;

    /* A camera's buffer is held again and again, which is cheaper to learn with no pause. */
    if (alias->holder && is_held(alias, first, alias->size, HOLD_POSSIBLE))
        return false;
    for (alias->obstacle = NULL; !alias->obstacle && alias->returned < alias->size;) {
        size_t end = min_size(alias->returned + BATCH, alias->size);

        if (alias->returned > first)
            let_threads_run();
        ready = max_size(ready, alias->returned);
        if (!alias->keeps_pages && !alias->is_put_off &&
            pages_are_mapped(alias->start + ready, alias->start + end))
            fault_in(alias->parked + ready, end - ready);
        ready = end;

        const char *obstacle = pause_threads(swap_batch_out, alias);
        if (obstacle && is_gone(alias))
            discard_parked_until(alias, alias->size);
        else if (obstacle)
            alias->obstacle = obstacle;
    }
    record_empty_parked(alias, 0);
    report_count(COUNT_pinned_bytes_read, alias->returned - first);
    return !alias->obstacle;
}
