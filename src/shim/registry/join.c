#include "shim/registry/join.h"

#include "shim/registry/table.h"
#include "util/lock.h"
#include "util/size.h"

#include <stdio.h>
#include <stdlib.h>

/* The largest page that Arm and POWER kernels use. */
#define LARGEST_PAGE (64 * KIB)

struct member {
    struct backing backing;
    struct member *next; /* by address, among all members */
    uintptr_t hull;      /* the start of the registration that covers it, or 0 */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct member *members;

static uintptr_t start_of(const struct member *member)
{
    return member->backing.request.host;
}

static uintptr_t end_of(const struct member *member)
{
    return start_of(member) + member->backing.request.size;
}

static bool share_page(const struct member *low, const struct member *high)
{
    return high &&
           round_down(end_of(low) - 1, LARGEST_PAGE) == round_down(start_of(high), LARGEST_PAGE);
}

static void drop_hull(uintptr_t hull)
{
    if (!hull)
        return;
    native_unregister(hull);
    for (struct member *member = members; member; member = member->next)
        if (member->hull == hull)
            member->hull = 0;
}

/* Registers each chain of members with shared pages that lacks a registration of its own. */
static CUresult cover_all(void)
{
    CUresult outcome = CUDA_SUCCESS;

    for (struct member *first = members, *last; first; first = last->next) {
        bool covered = first->hull != 0;
        for (last = first; share_page(last, last->next); last = last->next)
            covered &= last->next->hull == first->hull;
        if (covered)
            continue;

        for (struct member *member = first; member != last->next; member = member->next)
            drop_hull(member->hull);
        CUresult result =
            DRIVER(MemHostRegister, (void *)start_of(first), end_of(last) - start_of(first),
                   CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
        for (struct member *member = first; !result && member != last->next; member = member->next)
            member->hull = start_of(first);
        outcome = result ? result : outcome;
    }
    return outcome;
}

static void unlist(struct member *member)
{
    struct member **place = &members;

    while (*place != member)
        place = &(*place)->next;
    *place = member->next;
}

static void release(struct backing *backing, enum ending ending)
{
    struct member *member = CONTAINER_OF(backing, struct member, backing);
    struct visit visit;

    pthread_mutex_lock(&lock);
    unlist(member);
    if (ending != ENDING_WITH_CONTEXT) {
        context_enter(backing->request.context, &visit);
        drop_hull(member->hull);
        if (cover_all())
            cover_all();
        context_leave(&visit);
    }
    pthread_mutex_unlock(&lock);
    free(member);
}

static const struct backing_ops ops = {.segment = backing_in_place, .release = release};

static struct member *enlist(const struct request *request)
{
    struct member *member = malloc(sizeof *member);
    struct member **place = &members;

    if (!member)
        return NULL;
    while (*place && start_of(*place) < request->host)
        place = &(*place)->next;
    *member = (struct member){.backing = {.ops = &ops,
                                          .request = *request,
                                          .strategy = STRATEGY_MERGED,
                                          .device = request->host},
                              .next = *place};
    member->backing.request.memory.writable = true;
    return *place = member;
}

static void find_neighbours(const struct request *request, struct sighting neighbours[2])
{
    uintptr_t end = request->host + request->size;

    neighbours[0] = table_peek_overlap(round_down(request->host, LARGEST_PAGE), request->host);
    neighbours[1] = table_peek_overlap(end, round_up(end, LARGEST_PAGE));
}

bool join_has_neighbour(const struct request *request)
{
    struct sighting neighbours[2];

    find_neighbours(request, neighbours);
    return neighbours[0].what != SEEN_NOTHING || neighbours[1].what != SEEN_NOTHING;
}

/* Makes a member of a range that the driver holds by itself; its registration is its hull. */
static void adopt(uintptr_t host, CUcontext context)
{
    struct range *range = table_try_claim(host);
    struct backing *old = range ? range->backing : NULL;

    if (old && old->transparent && range->context == context &&
        !(range->flags & (CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY))) {
        struct member *member = enlist(&old->request);
        if (member) {
            member->hull = range->host;
            table_install(range, &member->backing);
            old->ops->release(old, ENDING_ORDINARY);
        }
    }
    if (range)
        table_unclaim(range);
}

CUresult join_create(const struct request *request, struct backing **created, struct remark *remark)
{
    struct sighting neighbours[2];
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;

    find_neighbours(request, neighbours);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < COUNT_OF(neighbours); i++)
        if (neighbours[i].what == SEEN_TRANSPARENT)
            adopt(neighbours[i].start, request->context);

    struct member *member = enlist(request);
    if (member && (result = cover_all())) {
        unlist(member);
        drop_hull(member->hull);
        free(member);
        cover_all();
    }
    pthread_mutex_unlock(&lock);

    remark->reason = "it shares a page with a range that cannot be registered together with it";
    if (!result) {
        snprintf(remark->detail, sizeof remark->detail, "with the ranges that share its pages");
        *created = &member->backing;
    }
    return result;
}

void join_forked(void)
{
    lock_reset(&lock);
    ABANDON(members);
}
