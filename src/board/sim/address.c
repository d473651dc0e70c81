#include "board/sim/address.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "board/common/util.h"

#define WINDOW_SIZE (256 * MIB)

/* Many ranges share one reservation, so that they do not use up the process's VMAs. */
struct address_window {
    char *start;
    size_t size, used, ranges;
};

static struct address_window *open_window;

static void *map(size_t size, int protection)
{
    void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void *pages_new(size_t size)
{
    return map(size, PROT_READ | PROT_WRITE);
}

static struct address_window *window_new(size_t size)
{
    struct address_window *window = calloc(1, sizeof *window);
    char *start = window ? map(size, PROT_NONE) : NULL;
    if (!start) {
        free(window);
        return NULL;
    }
    window->start = start;
    window->size = size;
    return window;
}

uintptr_t address_reserve(size_t size, struct address_window **window)
{
    size_t with_gap = round_up(size, page_size()) + page_size();
    if (!open_window || open_window->size - open_window->used < with_gap)
        open_window = window_new(larger(with_gap, WINDOW_SIZE));
    *window = open_window;
    if (!open_window)
        return 0;
    open_window->ranges++;
    open_window->used += with_gap;
    return (uintptr_t)open_window->start + open_window->used - with_gap;
}

void address_release(struct address_window *window)
{
    if (--window->ranges > 0)
        return;
    if (window == open_window)
        open_window = NULL;
    munmap(window->start, window->size);
    free(window);
}
