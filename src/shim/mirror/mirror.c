#include "shim/mirror/mirror.h"

#include "os/lifecycle.h"
#include "os/pages.h"
#include "os/vma.h"
#include "report/report.h"
#include "shim/alias/alias.h"
#include "shim/mirror/comparers.h"
#include "util/log.h"
#include "util/page_mark.h"
#include "util/size.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Twins this large get pages of their own, which go back to the system when they are freed. */
#define LARGE_TWIN (64 * KIB)
#define SEED_STEP (128 * KIB)

#define LARGEST_SPARE (8 * MIB)

NOT_INHERITED static atomic_size_t open_mirrors;
/*
 * Temporary arrays come and go, and faulting a twin in costs more than filling it. Each of these
 * is 0, or the address of a closed mirror's twin plus the logarithm of its mapping's size.
 */
NOT_INHERITED static atomic_uintptr_t spare_twins[4];

bool mirror_any(void)
{
    return open_mirrors;
}

static size_t vector_bytes(const struct mirror *mirror)
{
    return round_up(mirror->host % TWIN_VECTOR + mirror->sides.size, TWIN_VECTOR);
}

/* The record of the GPU's bytes follows the twin. */
static size_t twin_bytes(const struct mirror *mirror)
{
    return vector_bytes(mirror) + vector_bytes(mirror) / TWIN_WORD;
}

/* Pinned memory is filled from the twin, so that the two agree whatever the host does meanwhile. */
static void seed(void *data)
{
    const struct twin_sides *sides = data;

    for (size_t at = 0; at < sides->size; at += SEED_STEP) {
        size_t size = min_size(SEED_STEP, sides->size - at);
        pages_copy(sides->twin + at, sides->host + at, size);
        pages_copy(sides->pinned + at, sides->twin + at, size);
    }
}

static size_t mapped_bytes(size_t bytes)
{
    return bytes <= LARGEST_SPARE ? (size_t)2 << (63 - __builtin_clzl(bytes - 1)) : bytes;
}

static uintptr_t take_spare(size_t bytes)
{
    for (size_t i = 0; i < COUNT_OF(spare_twins); i++) {
        uintptr_t spare = spare_twins[i];
        if ((size_t)1 << spare % 64 == bytes &&
            atomic_compare_exchange_strong(&spare_twins[i], &spare, 0))
            return page_down(spare);
    }
    return 0;
}

static void put_spare(size_t place, uintptr_t spare)
{
    uintptr_t old = atomic_exchange(&spare_twins[place % COUNT_OF(spare_twins)], spare);

    pages_unmap(page_down(old), (size_t)1 << old % 64);
}

void mirror_free_spares(CUcontext context)
{
    (void)context;
    for (size_t i = 0; i < COUNT_OF(spare_twins); i++)
        put_spare(i, 0);
}

static void twin_free(uintptr_t twin, size_t bytes)
{
    static atomic_uint turn;

    if (bytes < LARGE_TWIN)
        free((void *)twin);
    else if (bytes > LARGEST_SPARE)
        pages_unmap(twin, bytes);
    else
        put_spare(turn++, twin + (unsigned)__builtin_ctzl(mapped_bytes(bytes)));
}

static uintptr_t twin_allocate(const struct mirror *mirror)
{
    size_t bytes = twin_bytes(mirror);

    if (bytes < LARGE_TWIN)
        return (uintptr_t)calloc(1, bytes);

    uintptr_t twin = take_spare(mapped_bytes(bytes));
    if (twin) {
        pages_zero(twin + vector_bytes(mirror), bytes - vector_bytes(mirror));
    } else if ((twin = pages_map(mapped_bytes(bytes), READ_WRITE))) {
        pages_advise(twin, twin + mapped_bytes(bytes), MADV_DONTFORK);
        pages_advise(twin, twin + vector_bytes(mirror), MADV_HUGEPAGE);
        pages_populate(twin, page_up(vector_bytes(mirror)));
    }
    return twin;
}

uintptr_t mirror_map_again(uintptr_t host, size_t bytes)
{
    const uintptr_t start = page_down(host), size = page_up(host + bytes) - start;
    uintptr_t copy = 0, at = start;
    struct vma_reader reader;
    struct vma vma;

    vma_open(&reader, start, start + size);
    while (vma_next(&reader, &vma) && vma.shared && (copy || (copy = pages_map(size, PROT_NONE)))) {
        size_t part = min_size(vma.end, start + size) - at;
        if (mremap((void *)at, 0, part, MREMAP_MAYMOVE | MREMAP_FIXED, copy + (at - start)) ==
            MAP_FAILED)
            break;
        at += part;
    }
    vma_close(&reader);
    if (at == start + size && pages_advise(copy, copy + size, MADV_DONTFORK))
        return copy + (host - start);
    pages_unmap(copy, size);
    return host;
}

void mirror_unmap_again(uintptr_t again, uintptr_t host, size_t bytes)
{
    if (again != host)
        pages_unmap(page_down(again), page_up(again + bytes) - page_down(again));
}

bool mirror_open(struct mirror *mirror, uintptr_t host, uintptr_t pinned, size_t size,
                 bool gpu_writes, bool may_be_shared)
{
    struct fault_scope scope;
    struct fault fault;

    *mirror = (struct mirror){
        .host = host, .sides = {.pinned = pinned, .size = size}, .gpu_writes = gpu_writes};
    uintptr_t twin = fault_handler_ensure() ? twin_allocate(mirror) : 0;
    if (!twin)
        return false;
    mirror->sides.host = may_be_shared ? mirror_map_again(host, size) : host;
    mirror->sides.twin = twin + host % TWIN_VECTOR;
    mirror->sides.gpu_bytes = (uint8_t *)twin + vector_bytes(mirror);
    open_mirrors++;

    fault_scope_open(&scope);
    bool seeded = fault_try(seed, &mirror->sides, &fault);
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
    twin_free(round_down(mirror->sides.twin, TWIN_VECTOR), twin_bytes(mirror));
    mirror_unmap_again(mirror->sides.host, mirror->host, mirror->sides.size);
    mirror->sides.twin = 0;
    open_mirrors--;
}

/* The bytes of the mirror in the page of this address; empty for any other address. */
static struct stretch page_around(const struct mirror *mirror, uintptr_t address)
{
    uintptr_t start = mirror->sides.host, end = start + mirror->sides.size;
    uintptr_t page = page_down(address);

    if (page + page_size() <= start || page >= end)
        return (struct stretch){0};
    return (struct stretch){max_size(page, start) - start,
                            min_size(page + page_size(), end) - start};
}

size_t mirror_note_fault(struct mirror *mirror, enum twin_way way, const struct fault *fault)
{
    struct stretch page = page_around(mirror, fault->address);

    if (fault->unmapped && page.to)
        stretch_widen(&mirror->gone, page);
    else if (way == TWIN_PULL)
        mirror->incomplete = true;
    return page.to;
}

static bool try_pass(struct twin_pass pass, bool may_share, bool *changed, struct fault *fault)
{
    bool finished = (may_share && comparers_share(&pass)) || fault_try(twin_carry, &pass, fault);

    *changed |= pass.changed;
    report_count(COUNT_pinned_bytes_read, pass.pinned_read);
    report_count(COUNT_pinned_bytes_written, pass.pinned_written);
    return finished;
}

/* A fault costs only its own page. */
static bool carry_around_faults(struct mirror *mirror, enum twin_way way, struct stretch rest,
                                struct twin_flags *flags)
{
    struct twin_pass pass = {
        .way = way, .sides = &mirror->sides, .from = rest.from, .to = rest.to, .flags = flags};
    bool changed = false;
    struct fault fault;

    while (pass.from < pass.to && !try_pass(pass, pass.from == rest.from, &changed, &fault)) {
        size_t end = mirror_note_fault(mirror, way, &fault);
        /* The pass had not yet stored the last vector before that page. */
        struct twin_pass before = pass;
        before.to = page_around(mirror, fault.address).from;
        before.from = max_size(pass.from, before.to - min_size(before.to, TWIN_VECTOR));
        if (before.from < before.to && !try_pass(before, false, &changed, &fault))
            mirror_note_fault(mirror, way, &fault);
        pass.from = end > pass.from ? end : pass.to;
    }
    return changed;
}

static void compare_with_twin(void *data)
{
    struct twin_pass *pass = data;

    pass->changed = !pages_are_equal(pass->sides->pinned + pass->from,
                                     pass->sides->twin + pass->from, pass->to - pass->from);
}

/* False too if the pinned memory has ended with its context. */
static bool gpu_has_written(struct mirror *mirror, struct stretch stretch)
{
    struct twin_pass pass = {.sides = &mirror->sides, .from = stretch.from, .to = stretch.to};
    struct fault fault;

    return !stretch_is_empty(stretch) && fault_try(compare_with_twin, &pass, &fault) &&
           pass.changed;
}

/* The program may have unmapped the range, and mapped other memory there that no write may reach.
 */
static void find_foreign_pages(struct mirror *mirror, struct stretch rest)
{
    if (mirror->alias && !alias_still_at(mirror->alias, mirror->aliased_line)) {
        mirror->gone = (struct stretch){0, mirror->sides.size};
        mirror->alias = NULL;
    }
    while (!stretch_is_empty(rest)) {
        if (rest.from >= mirror->gone.from && rest.from < mirror->gone.to) {
            rest.from = mirror->gone.to;
            continue;
        }
        rest.from += page_mark_intact(mirror->host + rest.from, rest.to - rest.from);
        if (!stretch_is_empty(rest))
            stretch_widen(&mirror->gone, page_around(mirror, mirror->host + rest.from));
    }
}

bool mirror_has_its_pages(struct mirror *mirror, struct stretch stretch)
{
    if (mirror->sides.host == mirror->host)
        find_foreign_pages(mirror, stretch);
    return stretch_is_empty(stretch_within(stretch, mirror->gone));
}

bool mirror_carry(struct mirror *mirror, enum twin_way way, struct stretch stretch,
                  struct twin_flags *flags)
{
    if (way == TWIN_PULL && mirror->sides.host == mirror->host) {
        /* Asking the kernel costs more than comparing a small mirror twice. */
        if (stretch.to - stretch.from < LARGE_TWIN && !gpu_has_written(mirror, stretch)) {
            report_count(COUNT_pinned_bytes_read, stretch.to - stretch.from);
            return false;
        }
        find_foreign_pages(mirror, stretch);
    }

    struct stretch below = stretch_within(stretch, (struct stretch){0, mirror->gone.from});
    struct stretch above = stretch_within(stretch, (struct stretch){mirror->gone.to, SIZE_MAX});
    bool changed = carry_around_faults(mirror, way, below, flags);
    return carry_around_faults(mirror, way, above, flags) || changed;
}

void mirror_tell_loss(struct mirror *mirror, struct stretch stretch)
{
    if (!mirror->incomplete)
        stretch = stretch_within(stretch, mirror->gone);
    if (mirror->loss_told || !gpu_has_written(mirror, stretch))
        return;
    mirror->loss_told = true;
    report_count(COUNT_lost_writes, 1);
    log_notice(NOTICE_DATA_LOST,
               "%s at %#zx: the GPU's writes cannot be delivered: the pages were unmapped or made "
               "read-only while they were registered",
               size_format(stretch.to - stretch.from).text, (size_t)(mirror->host + stretch.from));
}
