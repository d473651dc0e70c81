#include "shim/alias/move.h"

#include "os/pages.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

struct move {
    uintptr_t place, original_pages;
    size_t size;
    int protection;
    bool is_inward;
    struct extent alias_after;
    size_t slices_after;
};

NOT_INHERITED static struct {
    struct move move;
    atomic_bool is_moving;
    struct move repaired; /* the last one, for a thread whose handler is late to run */
} state;

static void begin(struct move move)
{
    state.move = move;
    state.is_moving = true;
}

static bool end(struct alias *alias, bool has_moved)
{
    if (has_moved) {
        alias->slice_count = state.move.slices_after;
        alias->returned = state.move.alias_after.start;
        alias->size = state.move.alias_after.end;
    }
    state.is_moving = false;
    return has_moved;
}

/* A mapping that was never written to forgets where it came from, and would not merge again. */
UNCHECKED static void write_first_byte(uintptr_t page)
{
    *(volatile char *)page = *(volatile char *)page;
}

bool move_in(const struct pause *pause, struct alias *alias, size_t most)
{
    uintptr_t place = alias->start + alias->size;
    uintptr_t original_pages = alias->original_pages + alias->size;
    struct vma vma;

    if (!vma_at(place, &vma) || vma.shared || (vma.inode && !alias->has_file) ||
        vma.protection != READ_WRITE)
        return false;
    write_first_byte(place);
    size_t size =
        pause_copy(pause, alias->pinned + alias->size, place, min_size(vma.end - place, most));

    alias->slices[alias->slice_count] = (struct slice){.end = alias->size + size};
    begin((struct move){place, original_pages, size, READ_WRITE, .is_inward = true,
                        .alias_after = {0, alias->size + size},
                        .slices_after = alias->slice_count + 1});
    if (!pages_move(place, original_pages, size))
        return end(alias, false);
    if (pages_move(alias->view.address + alias->size, place, size))
        return end(alias, true);
    pages_install(place, original_pages, size, READ_WRITE);
    return end(alias, false);
}

bool move_out(const struct pause *pause, struct alias *alias, const struct piece *piece,
              struct extent part)
{
    struct move move = {.place = piece->start + (part.start - piece->offset),
                        .original_pages = alias->original_pages + part.start,
                        .size = part.end - part.start,
                        .protection = piece->protection,
                        .alias_after = {alias->returned, alias->size},
                        .slices_after = alias->slice_count};
    bool is_at_start = part.start == alias->returned;
    bool is_hidden = !(piece->protection & PROT_READ);
    size_t copied = 0;

    begin(move);
    if (is_hidden && mprotect((void *)move.place, move.size, PROT_READ))
        return end(alias, false);
    do
        copied += pause_copy(pause, move.original_pages + copied, move.place + copied,
                             move.size - copied);
    while (!is_at_start && copied < move.size);
    if (is_hidden)
        mprotect((void *)move.place, move.size, piece->protection);
    if (piece->slice->was_locked)
        syscall(SYS_mlock, move.original_pages, copied);

    move.size = copied;
    if (is_at_start)
        move.alias_after.start += copied;
    else
        move.alias_after.end = part.start;
    begin(move);
    return end(alias, pages_install(move.place, move.original_pages, copied, move.protection));
}

/* Another thread may have mapped something into any hole by now, so the list must say what. */
static bool is_shared(uintptr_t address)
{
    struct vma vma;

    return vma_at(address, &vma) && vma.shared;
}

/* Until the program's pages are moved there, the space for them is inaccessible. */
static bool are_moved_aside(const struct move *move)
{
    struct vma vma;

    return !pages_are_mapped(move->place, move->place + 1) ||
           (!is_shared(move->place) && vma_at(move->original_pages, &vma) && vma.protection);
}

void move_repair(struct alias *alias)
{
    const struct move *move = &state.move;
    READ_MAPPINGS_ONCE();

    if (!state.is_moving)
        return;
    state.repaired = *move;
    if (move->is_inward && are_moved_aside(move)) {
        pages_install(move->place, move->original_pages, move->size, READ_WRITE);
        record_trim(alias, move->size);
        end(alias, false);
        return;
    }
    if (move->protection != READ_WRITE)
        mprotect((void *)move->place, move->size, move->protection);
    end(alias, is_shared(move->place) == move->is_inward);
}

bool move_awaits_repair(uintptr_t address)
{
    if (state.is_moving && state.move.is_inward && address - state.move.place < state.move.size) {
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        return true;
    }
    return state.repaired.is_inward && address - state.repaired.place < state.repaired.size &&
           pages_are_mapped(address, address + 1);
}
