#include "shim/mirror/mirror.h"

#include "os/fault.h"
#include "os/lifecycle.h"
#include "os/pages.h"
#include "report/report.h"
#include "shim/alias/alias.h"
#include "shim/mirror/comparers.h"
#include "util/log.h"
#include "util/size.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Twins this large get pages of their own, which go back to the system when they are freed. */
#define LARGE_TWIN (64 * KIB)
#define SEED_STEP (128 * KIB)

NOT_INHERITED static atomic_size_t open_mirrors;

bool mirror_any(void)
{
    return open_mirrors;
}

static size_t twin_bytes(const struct mirror *mirror)
{
    return round_up(mirror->host % TWIN_LINE + mirror->size, TWIN_LINE);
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
    if (bytes < LARGE_TWIN)
        return (uintptr_t)aligned_alloc(TWIN_LINE, bytes);

    uintptr_t twin = pages_map(bytes, PROT_READ | PROT_WRITE);
    if (twin) {
        pages_advise(twin, twin + bytes, MADV_DONTFORK);
        pages_advise(twin, twin + bytes, MADV_HUGEPAGE);
        pages_populate(twin, bytes);
    }
    return twin;
}

bool mirror_open(struct mirror *mirror, uintptr_t host, uintptr_t pinned, size_t size,
                 bool gpu_writes)
{
    struct fault_scope scope;
    struct fault fault;

    *mirror =
        (struct mirror){.host = host, .pinned = pinned, .size = size, .gpu_writes = gpu_writes};
    uintptr_t twin = fault_handler_ensure() ? twin_allocate(twin_bytes(mirror)) : 0;
    if (!twin)
        return false;
    mirror->twin = twin + host % TWIN_LINE;
    open_mirrors++;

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
    uintptr_t twin = round_down(mirror->twin, TWIN_LINE);

    if (twin_bytes(mirror) < LARGE_TWIN)
        free((void *)twin);
    else
        pages_unmap(twin, twin_bytes(mirror));
    mirror->twin = 0;
    open_mirrors--;
}

static struct twin_pass pass_over(const struct mirror *mirror, enum twin_way way,
                                  struct stretch stretch)
{
    const struct twin_pass whole = {
        .way = way, .host = mirror->host, .twin = mirror->twin, .pinned = mirror->pinned};

    return twin_pass_part(&whole, stretch.from, stretch.to);
}

static bool try_pass(const struct mirror *mirror, enum twin_way way, struct stretch stretch,
                     struct carried *carried, struct fault *fault)
{
    struct twin_pass pass = pass_over(mirror, way, stretch);
    bool finished =
        (carried->complete && stretch_is_empty(mirror->gone) && comparers_share(&pass)) ||
        fault_try(twin_carry, &pass, fault);

    carried->changed |= pass.changed;
    report_count(COUNT_pinned_bytes_read, pass.pinned_read);
    report_count(COUNT_pinned_bytes_written, pass.pinned_written);
    return finished;
}

/* A fault costs only its own page. */
static void carry_around_faults(struct mirror *mirror, enum twin_way way, struct stretch rest,
                                struct carried *carried)
{
    struct fault fault;

    while (!stretch_is_empty(rest) && !try_pass(mirror, way, rest, carried, &fault)) {
        uintptr_t page = page_down(fault.address);
        if (page + page_size() <= mirror->host + rest.from || page >= mirror->host + rest.to) {
            carried->complete = false;
            return;
        }

        struct stretch lost = {max_size(page, mirror->host) - mirror->host,
                               min_size(page + page_size() - mirror->host, mirror->size)};
        if (fault.unmapped)
            stretch_widen(&mirror->gone, lost);
        carried->complete &= fault.unmapped;
        rest.from = lost.to;
    }
}

static void compare_with_twin(void *data)
{
    struct twin_pass *pass = data;

    pass->changed = !pages_are_equal(pass->pinned, pass->twin, pass->size);
}

/* What a pull has delivered is in the twin too. Pinned memory may have ended with its context. */
static void tell_loss(struct mirror *mirror, struct stretch stretch)
{
    size_t size = stretch.to - stretch.from;
    struct twin_pass pass = pass_over(mirror, TWIN_PULL, stretch);
    struct fault fault;

    if (mirror->loss_told || stretch_is_empty(stretch) ||
        !fault_try(compare_with_twin, &pass, &fault) || !pass.changed)
        return;
    mirror->loss_told = true;
    log_range(LOG_ERROR, mirror->host + stretch.from, size,
              "the GPU's writes cannot be delivered: the pages are unmapped or not writable");
}

struct carried mirror_carry(struct mirror *mirror, enum twin_way way, struct stretch stretch)
{
    struct carried carried = {.complete = true};

    if (stretch_is_empty(stretch))
        return carried;
    if (way == TWIN_PULL && mirror->alias && !alias_still_at(mirror->alias, mirror->aliased_line)) {
        mirror->gone = (struct stretch){0, mirror->size};
        mirror->alias = NULL;
    }

    struct stretch below = {0, mirror->gone.from};
    struct stretch above = {mirror->gone.to, mirror->size};
    carry_around_faults(mirror, way, stretch_within(stretch, below), &carried);
    carry_around_faults(mirror, way, stretch_within(stretch, above), &carried);
    if (way == TWIN_PULL)
        tell_loss(mirror, carried.complete ? stretch_within(stretch, mirror->gone) : stretch);
    return carried;
}
