#include "shim/registry/neighbours.h"

#include "shim/registry/registry.h"

static void find(const struct request *request, struct range_lookup neighbours[2])
{
    uintptr_t end = request->host + request->size;

    neighbours[0] = table_peek_overlap(round_down(request->host, LARGEST_PAGE), request->host);
    neighbours[1] = table_peek_overlap(end, round_up(end, LARGEST_PAGE));
}

bool neighbours_exist(const struct request *request)
{
    struct range_lookup neighbours[2];

    find(request, neighbours);
    return neighbours[0].what != RANGE_NONE || neighbours[1].what != RANGE_NONE;
}

static void adopt(struct range *range, CUcontext context)
{
    struct backing *native = range->backing;

    if (backing_is_rescued(native) || range->context != context ||
        (range->flags & (CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY)))
        return;

    struct backing *shared = shared_pages_adopt(native);
    /* Installing cannot fail where the two addresses are equal. */
    if (shared && range_install(range, shared))
        backing_release(native, ENDING_ORDINARY);
}

void neighbours_adopt(const struct request *request)
{
    struct range_lookup neighbours[2];

    find(request, neighbours);
    for (size_t i = 0; i < COUNT_OF(neighbours); i++) {
        struct range *range =
            neighbours[i].what == RANGE_NATIVE ? table_try_claim(neighbours[i].start) : NULL;
        if (range) {
            adopt(range, request->context);
            table_unclaim(range);
        }
    }
}
