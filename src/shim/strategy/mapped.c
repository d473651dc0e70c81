/*
 * Backs a range with one pinned block. Its longest run of private pages becomes an alias of the
 * block; the bytes before and after that, or all of them, are mirrored. A read-only file is copied.
 */
#include "os/lifecycle.h"
#include "os/pages.h"
#include "shim/alias/alias.h"
#include "shim/mirror/coherence.h"
#include "shim/mirror/sweep.h"
#include "shim/strategy/operations.h"
#include "shim/strategy/snapshot.h"
#include "util/size.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/*
 * An alias costs two pauses and a block of its own, too much for a temporary array. So while most
 * ranges that kernels used have lately been brief, one whose edges would be mirrored anyway begins
 * as a mirror.
 */
#define LARGEST_TEMPORARY (16 * MIB)
enum {
    BRIEF_NS = 100000000,
    /* A range's own thread may be unmapping it just now, which a swap by another would not notice.
     */
    OTHER_THREADS_WAIT_NS = 2000000000,
    ENOUGH_BRIEF = 16, /* in `briefness`, which a brief range raises by one */
    COST_OF_LASTING = 4,
    MOST_TEMPORARIES = 8
};

struct temporary {
    atomic_uintptr_t host; /* 0 if the place is free */
    _Atomic uint64_t began;
    _Atomic pthread_t registrar;
};

NOT_INHERITED static struct temporary temporaries[MOST_TEMPORARIES];
NOT_INHERITED static atomic_int briefness;

struct mapped {
    struct backing backing;
    struct lease lease;
    struct alias *alias;
    struct alias_plan plan;
    struct snapshot *snapshot;
    struct temporary *temporary;
    uint64_t began;
    atomic_bool kernel_reachable, kernels_write;
    struct mirror mirrors[]; /* before and after the alias; unused ones have no twin */
};

static struct mapped *mapped_of(const struct backing *backing)
{
    return CONTAINER_OF(backing, struct mapped, backing);
}

/* A program may have 100,000 small ranges, and none of those has bytes on both sides of a page. */
static size_t mirror_count(const struct request *request)
{
    return request->size > page_size() ? 2 : 1;
}

struct segment mapped_segment(const struct backing *backing, size_t offset)
{
    const struct lease *lease = &mapped_of(backing)->lease;

    return (struct segment){lease->host + offset, lease->device + offset, lease->size - offset};
}

void mapped_touch(struct backing *backing, size_t offset, size_t size, bool writes)
{
    struct mapped *mapped = mapped_of(backing);

    backing->was_touched = true;
    if (mapped->snapshot)
        snapshots_refresh();
    coherence_push_for_copy(mapped->mirrors, mirror_count(&mapped->backing.request),
                            backing->request.host + offset, size, writes);
    sweep_wake();
}

static void make_mirrors_reachable(struct mapped *mapped, bool writes)
{
    for (size_t i = 0; i < mirror_count(&mapped->backing.request); i++)
        if (mirror_is_open(&mapped->mirrors[i]))
            coherence_publish(&mapped->mirrors[i], writes);
    sweep_wake();
}

void mapped_open_to_kernels(struct backing *backing, bool writes)
{
    struct mapped *mapped = mapped_of(backing);

    if (writes ? mapped->kernels_write : mapped->kernel_reachable)
        return;
    make_mirrors_reachable(mapped, writes);
    mapped->kernel_reachable = true;
    if (writes)
        mapped->kernels_write = true;
}

static uintptr_t pinned_for(const struct mapped *mapped, uintptr_t host)
{
    return mapped->lease.host + (host - mapped->backing.request.host);
}

static bool open_mirror(struct mapped *mapped, struct mirror *mirror, uintptr_t start,
                        uintptr_t end, uintptr_t aliased_line)
{
    const struct request *request = &mapped->backing.request;
    bool gpu_writes = request->memory.writable && !(request->flags & CU_MEMHOSTREGISTER_READ_ONLY);

    if (start == end)
        return true;
    sweep_start();
    if (!mirror_open(mirror, start, pinned_for(mapped, start), end - start, gpu_writes,
                     request->memory.kind >= MEMORY_SHARED))
        return false;
    mirror->alias = mapped->alias;
    mirror->aliased_line = aliased_line;
    return true;
}

static bool open_mirrors(struct mapped *mapped)
{
    uintptr_t start = mapped->backing.request.host;
    uintptr_t end = start + mapped->backing.request.size;
    uintptr_t alias_start = mapped->alias ? mapped->plan.start : end;
    uintptr_t alias_end = alias_start + mapped->plan.size;

    if ((mapped->snapshot = snapshot_open(&mapped->backing.request, mapped->lease.host)))
        return true;
    mapped->backing.why_slow = NULL;
    mapped->backing.aliased = mapped->plan.size;
    mapped->backing.mirrored = end - start - mapped->plan.size;
    if (!mapped->alias)
        mapped->backing.why_slow = mapped->plan.obstacle;
    else if (mapped->backing.mirrored > 2 * page_size())
        mapped->backing.why_slow = "it spans mappings of different kinds";
    return open_mirror(mapped, &mapped->mirrors[0], start, alias_start, alias_start) &&
           open_mirror(mapped, &mapped->mirrors[start != alias_start], alias_end, end,
                       alias_end - TWIN_LINE);
}

static void close_mirrors(struct mapped *mapped, bool pull)
{
    snapshot_close(mapped->snapshot);
    mapped->snapshot = NULL;
    for (size_t i = 0; i < mirror_count(&mapped->backing.request); i++) {
        if (mirror_is_open(&mapped->mirrors[i])) {
            coherence_forget(&mapped->mirrors[i], pull);
            mirror_close(&mapped->mirrors[i]);
        }
    }
}

static void plan_alias(struct mapped *mapped)
{
    const struct request *request = &mapped->backing.request;

    mapped->plan = alias_plan(request->host, request->host + request->size);
}

static void attach(struct mapped *mapped)
{
    uintptr_t start = mapped->plan.start, end = start + mapped->plan.size;
    CUdeviceptr offset = mapped->lease.device - mapped->backing.request.host;

    if (mapped->plan.size && block_is_unsafe_to_alias(mapped->lease.block))
        mapped->plan = (struct alias_plan){.obstacle = "no slab is left, and vmsplice is in use"};
    if (!mapped->plan.size)
        return;
    /* The swap fills whole pages of the block, and would overwrite a neighbour's bytes in them. */
    if (pool_is_leased(page_down(start) + offset, start - page_down(start)))
        start = page_up(start);
    if (pool_is_leased(end + offset, page_up(end) - end))
        end = page_down(end);
    /* An alias is told from the driver's own mapping of the block by starting after it. */
    if (page_down(pinned_for(mapped, start)) <= mapped->lease.block->host)
        start = page_up(start + 1);
    if (end - start != mapped->plan.size && !(mapped->plan = alias_plan(start, end)).size)
        return;
    mapped->lease.block->was_aliased = true;
    mapped->alias =
        alias_create(&mapped->plan, &mapped->lease, pinned_for(mapped, mapped->plan.start));
}

static struct lease_request lease_request_of(const struct mapped *mapped)
{
    const struct request *request = &mapped->backing.request;

    return (struct lease_request){request->context, request->host, request->size,
                                  briefness >= ENOUGH_BRIEF};
}

static void begin_as_mirror_if_temporary(struct mapped *mapped)
{
    const struct request *request = &mapped->backing.request;

    if (briefness < ENOUGH_BRIEF || !mapped->plan.size || mapped->plan.size == request->size ||
        request->size > min_size(LARGEST_TEMPORARY, settings()->mirror_limit))
        return;
    for (size_t i = 0; i < MOST_TEMPORARIES && !mapped->temporary; i++) {
        if (atomic_compare_exchange_strong(&temporaries[i].host, &(uintptr_t){0}, request->host)) {
            mapped->temporary = &temporaries[i];
            mapped->temporary->began = mapped->began;
            mapped->temporary->registrar = pthread_self();
            mapped->plan =
                (struct alias_plan){.obstacle = "it may be a temporary, as the last were"};
        }
    }
}

static void note_lifetime(const struct mapped *mapped)
{
    int next = briefness + (nanoseconds() - mapped->began < BRIEF_NS ? 1 : -COST_OF_LASTING);

    if (next <= 2 * ENOUGH_BRIEF)
        briefness = next > 0 ? next : 0;
}

static void end_temporary(struct mapped *mapped)
{
    if (mapped->temporary)
        mapped->temporary->host = 0;
    mapped->temporary = NULL;
}

uintptr_t mapped_find_lasting(void)
{
    for (size_t i = 0; i < MOST_TEMPORARIES; i++) {
        uintptr_t host = temporaries[i].host;
        if (host && nanoseconds() > temporaries[i].began +
                                        (pthread_equal(temporaries[i].registrar, pthread_self())
                                             ? BRIEF_NS
                                             : OTHER_THREADS_WAIT_NS))
            return host;
    }
    return 0;
}

void mapped_suspend(struct backing *backing)
{
    struct mapped *mapped = mapped_of(backing);

    close_mirrors(mapped, true);
    if (mapped->alias && alias_try_detach(mapped->alias, &mapped->lease))
        mapped->alias = NULL;
}

bool mapped_resume(struct backing *backing)
{
    struct mapped *mapped = mapped_of(backing);

    if (!mapped->lease.block)
        return false;
    if (!mapped->alias && mapped->plan.size) {
        plan_alias(mapped);
        attach(mapped);
    }
    if (!open_mirrors(mapped))
        return false;
    if (mapped->kernel_reachable)
        make_mirrors_reachable(mapped, mapped->kernels_write);
    return true;
}

bool mapped_rebuild(struct backing *backing, struct block *block)
{
    struct mapped *mapped = mapped_of(backing);
    struct lease lease = {0};

    if (block ? pool_lease(lease_request_of(mapped), block, &lease) != CUDA_SUCCESS
              : !mapped->temporary)
        return true;
    mapped_suspend(backing);
    if (!block) {
        end_temporary(mapped);
        note_lifetime(mapped);
        plan_alias(mapped);
    } else if (mapped->alias) {
        pool_give(&lease);
    } else {
        pool_give(&mapped->lease);
        mapped->lease = lease;
        backing->device = lease.device;
    }
    return mapped_resume(backing);
}

void mapped_release(struct backing *backing, enum ending ending)
{
    struct mapped *mapped = mapped_of(backing);

    if (ending == ENDING_ORDINARY && mapped->kernel_reachable &&
        (mapped->alias || mapped->temporary))
        note_lifetime(mapped);
    end_temporary(mapped);
    close_mirrors(mapped, ending == ENDING_ORDINARY);
    if (mapped->alias)
        alias_detach(mapped->alias, &mapped->lease);
    pool_give(&mapped->lease);
    free(mapped);
}

/* A mirror takes its size twice more, and time in every frame. An alias's edges do not count. */
static bool within_limit(const struct mapped *mapped, struct explanation *explanation)
{
    size_t mirrored = mapped->backing.request.size - mapped->plan.size;
    size_t edges = mapped->plan.size ? 2 * page_size() : 0;

    if (mirrored <= edges || mirrored - edges <= settings()->mirror_limit)
        return true;
    explanation->reason = "it is over the mirror limit";
    snprintf(explanation->detail, sizeof explanation->detail,
             "%s must be mirrored (%s), and the limit is %s (--mirror-limit)",
             size_format(mirrored).text,
             mapped->plan.size ? "mixed mappings" : mapped->plan.obstacle,
             size_format(settings()->mirror_limit).text);
    return false;
}

static CUresult build(struct mapped *mapped, struct explanation *explanation)
{
    const struct request *request = &mapped->backing.request;

    mapped->alias = alias_reclaim(request->host, request->size, request->context, &mapped->plan,
                                  &mapped->lease);
    if (mapped->alias) {
        explanation->reason = "its mirror cannot be set up";
        return open_mirrors(mapped) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    }
    plan_alias(mapped);
    if (!within_limit(mapped, explanation))
        return CUDA_ERROR_OUT_OF_MEMORY;
    begin_as_mirror_if_temporary(mapped);

    explanation->reason = "no pinned memory can be had";
    CUresult result = pool_lease(lease_request_of(mapped), request->block, &mapped->lease);
    if (result)
        return result;

    attach(mapped);
    explanation->reason = "its mirror cannot be set up";
    return within_limit(mapped, explanation) && open_mirrors(mapped) ? CUDA_SUCCESS
                                                                     : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult mapped_create(const struct request *request, struct backing **created,
                       struct explanation *explanation)
{
    struct backing model = {.strategy = &strategies[BY_MAPPING], .request = *request};
    struct backing *backing = backing_allocate(
        &model, sizeof(struct mapped) + mirror_count(request) * sizeof(struct mirror), explanation);
    if (!backing)
        return CUDA_ERROR_OUT_OF_MEMORY;

    struct mapped *mapped = mapped_of(backing);
    mapped->began = nanoseconds();
    CUresult result = build(mapped, explanation);
    if (result) {
        mapped_release(backing, ENDING_UNDONE);
        return result;
    }

    struct size_text mirrored = size_format(request->size - mapped->plan.size);
    if (mapped->snapshot)
        snprintf(explanation->detail, sizeof explanation->detail,
                 "a read-only file, copied once, and again if it changes");
    else if (mapped->alias)
        snprintf(explanation->detail, sizeof explanation->detail, "%s aliased by %s, %s mirrored",
                 size_format(mapped->plan.size).text, alias_route_name(mapped->plan.route),
                 mirrored.text);
    else
        snprintf(explanation->detail, sizeof explanation->detail, "%s mirrored (%s)", mirrored.text,
                 mapped->plan.obstacle);
    mapped->backing.device = mapped->lease.device;
    *created = &mapped->backing;
    return CUDA_SUCCESS;
}
