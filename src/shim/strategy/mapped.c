/*
 * Backs a range with one pinned block. Its longest run of private pages becomes an alias of the
 * block; the bytes before and after that, or all of them, are mirrored.
 */
#include "os/pages.h"
#include "shim/alias/alias.h"
#include "shim/gpu/work.h"
#include "shim/mirror/coherence.h"
#include "shim/mirror/sweep.h"
#include "shim/strategy/backing.h"
#include "util/size.h"

#include <stdio.h>
#include <stdlib.h>

struct mapped {
    struct backing backing;
    struct lease lease;
    struct alias *alias;
    struct alias_plan plan;
    struct mirror mirrors[2]; /* before and after the alias; unused ones have no twin */
};

static struct mapped *mapped_of(const struct backing *backing)
{
    return CONTAINER_OF(backing, struct mapped, backing);
}

static struct segment segment(const struct backing *backing, size_t offset)
{
    const struct lease *lease = &mapped_of(backing)->lease;

    return (struct segment){lease->host + offset, lease->device + offset, lease->size - offset};
}

static void before(struct backing *backing, size_t offset, size_t size, bool writes)
{
    struct mapped *mapped = mapped_of(backing);
    uintptr_t start = backing->request.host + offset;
    struct access accesses[COUNT_OF(mapped->mirrors)];
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(mapped->mirrors); i++) {
        struct mirror *mirror = &mapped->mirrors[i];
        uintptr_t from = max_size(start, mirror->host);
        uintptr_t to = min_size(start + size, mirror->host + mirror->size);
        if (mirror->twin && from < to)
            accesses[count++] = (struct access){mirror, {from - mirror->host, to - mirror->host}};
    }
    coherence_before_access(accesses, count, writes);
}

static uintptr_t pinned_for(const struct mapped *mapped, uintptr_t host)
{
    return mapped->lease.host + (host - mapped->backing.request.host);
}

static bool open_mirror(struct mapped *mapped, struct mirror *mirror, uintptr_t start,
                        uintptr_t end, uintptr_t aliased_line)
{
    if (start == end)
        return true;
    if (!sweep_start() || !mirror_open(mirror, start, pinned_for(mapped, start), end - start,
                                       mapped->backing.request.memory.writable))
        return false;
    mirror->alias = mapped->alias;
    mirror->aliased_line = aliased_line;
    mapped->backing.has_mirrors = true;
    coherence_add(mirror);
    sweep_wake();
    return true;
}

static bool open_mirrors(struct mapped *mapped)
{
    uintptr_t start = mapped->backing.request.host;
    uintptr_t end = start + mapped->backing.request.size;
    uintptr_t alias_start = mapped->alias ? mapped->plan.start : end;
    uintptr_t alias_end = alias_start + mapped->plan.size;

    return open_mirror(mapped, &mapped->mirrors[0], start, alias_start, alias_start) &&
           open_mirror(mapped, &mapped->mirrors[1], alias_end, end, alias_end - MERGE_LINE);
}

static void close_mirrors(struct mapped *mapped, bool pull)
{
    for (size_t i = 0; i < COUNT_OF(mapped->mirrors); i++) {
        if (mapped->mirrors[i].twin) {
            coherence_remove(&mapped->mirrors[i], pull);
            mirror_close(&mapped->mirrors[i]);
        }
    }
}

static void attach(struct mapped *mapped)
{
    if (mapped->plan.size)
        mapped->alias = alias_attach(&mapped->plan, pinned_for(mapped, mapped->plan.start));
}

static void suspend(struct backing *backing)
{
    struct mapped *mapped = mapped_of(backing);

    close_mirrors(mapped, true);
    if (mapped->alias && alias_try_detach(mapped->alias, &mapped->lease))
        mapped->alias = NULL;
}

static bool resume(struct backing *backing)
{
    struct mapped *mapped = mapped_of(backing);

    if (!mapped->lease.block)
        return false;
    if (!mapped->alias && mapped->plan.size) {
        mapped->plan = alias_plan(mapped->plan.start, mapped->plan.start + mapped->plan.size);
        attach(mapped);
    }
    return open_mirrors(mapped);
}

static void release(struct backing *backing, enum ending ending)
{
    struct mapped *mapped = mapped_of(backing);

    close_mirrors(mapped, ending == ENDING_ORDINARY);
    if (mapped->alias)
        alias_detach(mapped->alias, &mapped->lease);
    pool_give(&mapped->lease);
    free(mapped);
}

static const struct backing_ops ops = {
    .segment = segment, .before = before, .suspend = suspend, .resume = resume, .release = release};

/* A mirror costs time at every launch. The partial pages at an alias's ends do not count. */
static bool within_limit(const struct mapped *mapped, struct remark *remark)
{
    size_t mirrored = mapped->backing.request.size - mapped->plan.size;
    size_t edges = mapped->plan.size ? 2 * page_size() : 0;

    if (mirrored <= edges || mirrored - edges <= settings()->mirror_limit)
        return true;
    remark->reason = "it is over the mirror limit";
    snprintf(remark->detail, sizeof remark->detail,
             "%s must be mirrored (%s), and the limit is %s (--mirror-limit)",
             size_format(mirrored).text,
             mapped->plan.size ? "mixed mappings" : mapped->plan.obstacle,
             size_format(settings()->mirror_limit).text);
    return false;
}

static CUresult build(struct mapped *mapped, struct remark *remark)
{
    const struct request *request = &mapped->backing.request;

    mapped->alias = alias_reclaim(request->host, request->size, request->context, &mapped->plan,
                                  &mapped->lease);
    if (mapped->alias) {
        work_follow();
        remark->reason = "its mirror cannot be set up";
        return open_mirrors(mapped) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    }
    mapped->plan = alias_plan(request->host, request->host + request->size);
    if (!within_limit(mapped, remark))
        return CUDA_ERROR_OUT_OF_MEMORY;

    remark->reason = "no pinned memory can be had";
    CUresult result = pool_take(request->context, request->size, request->host,
                                mapped->plan.size ? LEASE_EXCLUSIVE : LEASE_ANY, &mapped->lease);
    if (result)
        return result;

    work_follow();
    attach(mapped);
    remark->reason = "its mirror cannot be set up";
    return within_limit(mapped, remark) && open_mirrors(mapped) ? CUDA_SUCCESS
                                                                : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult mapped_create(const struct request *request, struct backing **created,
                       struct remark *remark)
{
    struct mapped *mapped = malloc(sizeof *mapped);

    remark->reason = "out of memory";
    if (!mapped)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *mapped =
        (struct mapped){.backing = {.ops = &ops, .request = *request, .strategy = STRATEGY_MAPPED}};

    CUresult result = build(mapped, remark);
    if (result) {
        release(&mapped->backing, ENDING_ORDINARY);
        return result;
    }

    struct size_text mirrored = size_format(request->size - mapped->plan.size);
    if (mapped->alias)
        snprintf(remark->detail, sizeof remark->detail, "%s aliased by %s, %s mirrored",
                 size_format(mapped->plan.size).text, alias_route_name(mapped->plan.route),
                 mirrored.text);
    else
        snprintf(remark->detail, sizeof remark->detail, "%s mirrored (%s)", mirrored.text,
                 mapped->plan.obstacle);
    mapped->backing.device = mapped->lease.device;
    *created = &mapped->backing;
    return CUDA_SUCCESS;
}
