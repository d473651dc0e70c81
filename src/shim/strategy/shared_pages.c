/*
 * For drivers that register whole pages, and so refuse a range that shares one with another.
 * Where host addresses must keep working in kernels, such neighbours share one registration, their
 * hull, which is made anew whenever one comes or goes. LOCK_SHARED_PAGES serialises that.
 */
#include "os/lifecycle.h"
#include "os/lock.h"
#include "report/report.h"
#include "shim/strategy/operations.h"

#include <stdio.h>
#include <stdlib.h>

struct member {
    struct backing backing;
    struct member *next; /* by address, among all members */
    uintptr_t hull;      /* the start of the registration that covers it, or 0 */
};

NOT_INHERITED static struct member *members;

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
    DRIVER_UNDO(MemHostUnregister, (void *)hull);
    for (struct member *member = members; member; member = member->next)
        if (member->hull == hull)
            member->hull = 0;
}

/* Registers each run of members with shared pages that lacks a registration of its own. */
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

static void discard(struct member *member)
{
    struct member **place = &members;

    while (*place != member)
        place = &(*place)->next;
    *place = member->next;
    report_pinned(-(ptrdiff_t)member->backing.request.size);
    free(member);
}

/* The ranges that are left must not lose their registration to a passing failure. */
static void leave_hull(struct member *member)
{
    uintptr_t hull = member->hull;

    discard(member);
    drop_hull(hull);
    if (cover_all())
        cover_all();
}

void shared_pages_release(struct backing *backing, enum ending ending)
{
    struct member *member = CONTAINER_OF(backing, struct member, backing);
    HOLD(LOCK_SHARED_PAGES);

    if (ending == ENDING_WITH_CONTEXT) {
        discard(member);
        return;
    }
    ENTER(scope, backing->request.context);
    leave_hull(member);
}

static struct member *enlist(const struct request *request, struct explanation *explanation)
{
    struct backing model = {
        .strategy = &strategies[BY_SHARING_PAGES], .request = *request, .device = request->host};
    struct backing *backing = backing_allocate(&model, sizeof(struct member), explanation);
    struct member **place = &members;

    if (!backing)
        return NULL;
    backing->request.memory.writable = true;
    report_pinned((ptrdiff_t)request->size);
    while (*place && start_of(*place) < request->host)
        place = &(*place)->next;

    struct member *member = CONTAINER_OF(backing, struct member, backing);
    member->next = *place;
    return *place = member;
}

struct backing *shared_pages_adopt(const struct backing *native)
{
    HOLD(LOCK_SHARED_PAGES);
    struct member *member = enlist(&native->request, &(struct explanation){0});

    if (!member)
        return NULL;
    member->hull = native->request.host;
    return &member->backing;
}

CUresult shared_pages_create(const struct request *request, struct backing **created,
                             struct explanation *explanation)
{
    HOLD(LOCK_SHARED_PAGES);
    struct member *member = enlist(request, explanation);

    if (!member)
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = cover_all();
    if (result) {
        leave_hull(member);
        explanation->reason =
            "it shares a page with a range that cannot be registered together with it";
        return result;
    }
    snprintf(explanation->detail, sizeof explanation->detail,
             "with the ranges that share its pages");
    *created = &member->backing;
    return CUDA_SUCCESS;
}
