#include "shim/registry/run.h"

#include "shim/gpu/poll.h"
#include "shim/pinned/pool.h"
#include "shim/registry/registry.h"
#include "util/log.h"

#include <unistd.h>

enum {
    /* A queued copy may be waiting for the caller, so the wait for it must end. */
    LONGEST_WAIT_NS = 500000000,
    POLL_MICROSECONDS = 200
};

static const char beside[] = "it lies beside a range that kernels use";

/* What a range was when it was looked at. */
struct member {
    uintptr_t start, end;
    CUcontext context;
    CUdeviceptr shift; /* from its host to its device addresses; 0 if it has none */
    bool can_move, kernel_reachable;
};

static bool look(uintptr_t host, struct member *member)
{
    size_t offset;
    struct range *range = table_use(host, &offset, false);
    bool found = range && host - range->host < range->size;

    if (found) {
        const struct backing *backing = range->backing;
        *member = (struct member){.start = range->host,
                                  .end = range->host + range->size,
                                  .context = range->context,
                                  .shift = backing->device ? backing->device - range->host : 0,
                                  .can_move = !range->is_fixed &&
                                              (backing->promotable || backing->strategy->rebuild),
                                  .kernel_reachable = range->kernel_reachable};
    }
    table_unuse(range);
    return found;
}

/* A block ends with its context, so a run stays within one. */
static bool step(struct member *member, bool upwards)
{
    CUcontext context = member->context;

    return look(upwards ? member->end : member->start - 1, member) && member->context == context;
}

/* The ranges round `host` that can move. False if there is no need. */
static bool find_scattered(uintptr_t host, struct lease_request *run)
{
    struct member first;
    bool scattered = false;

    run->size = 0;
    if (!look(host, &first) || !first.can_move)
        return false;

    uintptr_t start = first.start, end = first.end;
    for (int upwards = 0; upwards < 2; upwards++) {
        for (struct member next = first; step(&next, upwards) && next.can_move;) {
            start = min_size(start, next.start);
            end = max_size(end, next.end);
            scattered |= !next.shift || next.shift != first.shift;
        }
    }
    *run = (struct lease_request){first.context, start, end - start, false};
    return scattered;
}

static CUresult is_unfinished(struct timeline *timeline, void *unused)
{
    (void)timeline, (void)unused;
    return CUDA_ERROR_NOT_READY;
}

/* For the copies of a range in its own pages, or for NULL all work. */
static bool await_queued_work(const struct backing *owner, uint64_t deadline)
{
    for (;; usleep(POLL_MICROSECONDS)) {
        poll_timelines();
        if (!timeline_examine(owner, is_unfinished, NULL))
            return true;
        if (nanoseconds() > deadline)
            return false;
    }
}

static void move(uintptr_t host, struct block *block, const char *cause, uint64_t deadline)
{
    struct range *range = table_claim(host);

    if (!range)
        return;

    const struct backing *backing = range->backing;
    if (!range->is_fixed && backing->promotable) {
        /* A promotion waits for those copies with no limit. A mere neighbour is not worth that. */
        if (cause != beside || await_queued_work(backing, deadline))
            range_promote(range, block, cause, false);
    } else if (!range->is_fixed && backing->strategy->rebuild && range_has_its_pages(range) &&
               (!backing->was_touched || await_queued_work(NULL, deadline))) {
        range_rebuild(range, block);
        block_trim_when_idle();
        return;
    }
    table_unclaim(range);
}

/* Whether it could move until now. */
static bool fix(uintptr_t host)
{
    size_t offset;
    struct range *range = table_use(host, &offset, false);
    bool was_free = range && !atomic_exchange(&range->is_fixed, true);

    table_unuse(range);
    return was_free;
}

/* False if some range has stayed behind. */
static bool move_all(struct lease_request run, struct block *block, uintptr_t host,
                     const char *cause, uint64_t deadline)
{
    CUdeviceptr shift = pool_shift(block);
    struct member member;
    bool all = true;

    for (uintptr_t at = run.host; at < run.host + run.size && look(at, &member); at = member.end) {
        if (member.shift != shift)
            move(at, block, at == host ? cause : beside, deadline);
        if (look(at, &member) && member.shift != shift) {
            if (fix(at))
                log_range(LOG_WARN, member.start, member.end - member.start,
                          "cannot join the ranges beside it, so no kernel may index across them");
            all = false;
        }
    }
    return all;
}

/*
 * A range that stays behind leaves a gap in the block, where a kernel would read other bytes with
 * no error. So the rest is gathered again, into a block that ends there.
 */
void run_gather(uintptr_t host, const char *cause)
{
    uint64_t deadline = nanoseconds() + LONGEST_WAIT_NS;
    struct lease_request run;
    struct block *block;

    for (bool again = false; find_scattered(host, &run) || (again && run.size); again = true) {
        if (pool_open_block(run, &block))
            return;
        bool all = move_all(run, block, host, cause, deadline);
        pool_close_block(block);
        if (all)
            return;
    }
}

static bool mark_reachable(uintptr_t host, CUdeviceptr shift)
{
    size_t offset;
    struct range *range = table_use(host, &offset, false);
    bool is_there = range && range->backing->device == range->host + shift;

    if (is_there) {
        range_fix_in_place(range, true, true);
        range->kernel_reachable = true;
    }
    table_unuse(range);
    return is_there;
}

static void join(const struct member *member, CUdeviceptr shift)
{
    struct lease_request request = {member->context, member->start, member->end - member->start,
                                    false};
    struct block *block = pool_open_shifted(request, shift);

    if (!block)
        return;
    move(member->start, block, beside, nanoseconds() + LONGEST_WAIT_NS);
    pool_close_block(block);
}

void run_open_to_kernels(uintptr_t host)
{
    struct member first;

    if (!look(host, &first) || !first.shift)
        return;
    for (int upwards = 0; upwards < 2; upwards++) {
        struct member next = first;
        while (step(&next, upwards) && !next.kernel_reachable) {
            if (next.shift != first.shift && next.can_move)
                join(&next, first.shift);
            if (!mark_reachable(next.start, first.shift))
                break;
        }
    }
    mark_reachable(host, first.shift);
}

void run_extend_to(uintptr_t host)
{
    struct member late;

    for (int upwards = 0; upwards < 2 && look(host, &late); upwards++) {
        struct member neighbour = late;
        if (!step(&neighbour, upwards) || !neighbour.kernel_reachable)
            continue;
        run_open_to_kernels(neighbour.start);
        if (look(host, &late) && late.shift != neighbour.shift)
            log_range(LOG_INFO, host, late.end - host,
                      "came after its neighbour's device address was given out, so no kernel may "
                      "index across the two (register both first)");
    }
}

void run_return_to_graph(uintptr_t host)
{
    fix(host);
    registry_promote(host, NEED_GRAPH_WRITE);
    run_open_to_kernels(host);
}
