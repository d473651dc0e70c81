#include "shim/mirror/mirror.h"

#include "os/fault.h"
#include "os/pages.h"
#include "shim/alias/alias.h"
#include "util/log.h"
#include "util/report.h"
#include "util/size.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Twins this large get pages of their own, which go back to the system when they are freed. */
#define LARGE_TWIN (64 * KIB)
#define SEED_STEP (128 * KIB)

static size_t twin_bytes(const struct mirror *mirror)
{
    return round_up(mirror->host % MERGE_LINE + mirror->size, MERGE_LINE);
}

/* Pinned memory is filled from the twin, so that the two agree whatever the host does meanwhile. */
static void seed(void *data)
{
    const struct mirror *mirror = data;

    for (size_t at = 0; at < mirror->size; at += SEED_STEP) {
        size_t size = min_size(SEED_STEP, mirror->size - at);
        pages_copy(mirror->twin + at, mirror->host + at, size);
        pages_copy(mirror->pinned + at, mirror->twin + at, size);
    }
}

static uintptr_t twin_allocate(size_t bytes)
{
    void *small = NULL;

    if (bytes < LARGE_TWIN)
        return posix_memalign(&small, MERGE_LINE, bytes) ? 0 : (uintptr_t)small;

    uintptr_t twin = pages_map(bytes, PROT_READ | PROT_WRITE);
    if (twin) {
        pages_advise(twin, twin + bytes, MADV_DONTFORK);
        pages_advise(twin, twin + bytes, MADV_HUGEPAGE);
        pages_populate(twin, bytes);
    }
    return twin;
}

bool mirror_open(struct mirror *mirror, uintptr_t host, uintptr_t pinned, size_t size,
                 bool writable)
{
    struct fault_scope scope;
    struct fault fault;

    *mirror = (struct mirror){.host = host, .pinned = pinned, .size = size, .writable = writable};
    uintptr_t twin = fault_handler_ensure() ? twin_allocate(twin_bytes(mirror)) : 0;
    if (!twin)
        return false;
    mirror->twin = twin + host % MERGE_LINE;

    fault_scope_open(&scope);
    bool seeded = fault_try(seed, mirror, &fault);
    fault_scope_close(&scope);
    if (!seeded) {
        mirror_close(mirror);
        return false;
    }
    report_count(COUNT_mirrored_bytes, size);
    report_count(COUNT_pinned_bytes_written, size);
    return true;
}

void mirror_close(struct mirror *mirror)
{
    uintptr_t twin = round_down(mirror->twin, MERGE_LINE);

    if (twin_bytes(mirror) < LARGE_TWIN)
        free((void *)twin);
    else
        pages_unmap(twin, twin_bytes(mirror));
    mirror->twin = 0;
}

void stretch_widen(struct stretch *stretch, struct stretch by)
{
    if (stretch->from < stretch->to)
        by = (struct stretch){min_size(stretch->from, by.from), max_size(stretch->to, by.to)};
    *stretch = by;
}

static void run(void *merge)
{
    merge_run(merge);
}

static bool try_merge(const struct mirror *mirror, enum merge_way way, size_t from, size_t to,
                      struct fault *fault)
{
    struct merge merge = {.way = way,
                          .host = mirror->host + from,
                          .twin = mirror->twin + from,
                          .pinned = mirror->pinned + from,
                          .size = to - from};
    bool finished = fault_try(run, &merge, fault);

    report_count(COUNT_pinned_bytes_read, merge.pinned_read);
    report_count(COUNT_pinned_bytes_written, merge.pinned_written);
    return finished;
}

/* A fault costs only its own page. */
static bool merge_around_faults(struct mirror *mirror, enum merge_way way, size_t from, size_t to)
{
    struct fault fault;
    bool complete = true;

    while (from < to && !try_merge(mirror, way, from, to, &fault)) {
        uintptr_t page = page_down(fault.address);
        if (page + page_size() <= mirror->host + from || page >= mirror->host + to)
            return false;

        struct stretch lost = {max_size(page, mirror->host) - mirror->host,
                               min_size(page + page_size() - mirror->host, mirror->size)};
        if (fault.unmapped)
            stretch_widen(&mirror->gone, lost);
        complete &= fault.unmapped;
        from = lost.to;
    }
    return complete;
}

/* What a pull has delivered is in the twin too. */
static void tell_loss(struct mirror *mirror, size_t from, size_t to)
{
    if (mirror->loss_told || from >= to ||
        !memcmp((void *)(mirror->pinned + from), (void *)(mirror->twin + from), to - from))
        return;
    mirror->loss_told = true;
    log_range(LOG_ERROR, mirror->host + from, to - from,
              "the GPU's writes cannot be delivered: the pages are unmapped or not writable");
}

bool mirror_merge(struct mirror *mirror, enum merge_way way, struct stretch stretch)
{
    if (way == MERGE_PULL && !mirror->writable)
        return true;
    if (way == MERGE_PULL && mirror->alias &&
        !alias_still_at(mirror->alias, mirror->aliased_line)) {
        mirror->gone = (struct stretch){0, mirror->size};
        mirror->alias = NULL;
    }

    struct stretch gone = mirror->gone;
    bool below = merge_around_faults(mirror, way, stretch.from, min_size(stretch.to, gone.from));
    bool above = merge_around_faults(mirror, way, max_size(stretch.from, gone.to), stretch.to);
    if (way == MERGE_PULL && below && above)
        tell_loss(mirror, max_size(stretch.from, mirror->gone.from),
                  min_size(stretch.to, mirror->gone.to));
    else if (way == MERGE_PULL)
        tell_loss(mirror, stretch.from, stretch.to);
    return below && above;
}
