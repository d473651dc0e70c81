#include "shim/gpu/work.h"

#include "shim/gpu/pool.h"
#include "util/lock.h"
#include "util/settings.h"

#include <stdlib.h>

/* A stream with unfinished work. */
struct lane {
    struct link link;
    struct stream_id id; /* its handle is NULL once the stream is destroyed */
    CUevent fence;       /* stands in for a stream that other threads cannot name */
    bool fenced;         /* the fence follows all of the work */
    bool used;
    unsigned submitters;
    uint64_t serial, stamp;
};

enum following {
    UNDECIDED,
    FOLLOWED,
    NOT_FOLLOWED
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t poll_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t launch_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static struct link *lanes, *spare_lanes; /* the newest first */
static unsigned lane_count;
static uint64_t ticks;
static enum following following;
static bool polling_stopped;

bool work_is_followed(void)
{
    enum following known = LOAD(following);

    if (known != UNDECIDED)
        return known == FOLLOWED;

    int host_pointers =
        driver_attribute(0, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, -1);
    bool followed = host_pointers <= 0 || settings()->strategy >= STRATEGY_PAGEABLE;
    if (host_pointers >= 0)
        __atomic_compare_exchange_n(&following, &known, followed ? FOLLOWED : NOT_FOLLOWED, false,
                                    __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    return followed;
}

void work_follow(void)
{
    STORE(following, FOLLOWED);
}

static struct lane *find(struct stream_id id)
{
    struct lane *lane;

    FOR_EACH (lane, lanes, link)
        if (stream_same(lane->id, id))
            break;
    return lane;
}

static uint64_t tick(void)
{
    STORE(ticks, ticks + 1);
    return ticks;
}

static struct lane *lane_open(struct stream_id id)
{
    struct lane *lane = LIST_ITEM(spare_lanes, struct lane, link);

    if (lane)
        link_remove(&lane->link);
    else if (!(lane = malloc(sizeof *lane)))
        return NULL;
    *lane = (struct lane){.id = id, .serial = tick()};
    link_insert(&lanes, &lane->link);
    ADD(lane_count, 1);
    return lane;
}

static void lane_close(struct lane *lane)
{
    context_give_event(lane->id.context, lane->fence);
    link_remove(&lane->link);
    link_insert(&spare_lanes, &lane->link);
    STORE(lane_count, lane_count - 1);
}

static void close_if_done_by(struct lane *lane, uint64_t clock)
{
    if (lane && !lane->submitters && lane->stamp <= clock)
        lane_close(lane);
}

struct lane *work_begin(CUstream stream)
{
    struct stream_id id = {.handle = stream};

    /* Work can be queued on a stream of a context that is not current. */
    if (stream_is_default(stream) || capture_any() || DRIVER(StreamGetCtx, stream, &id.context))
        id = stream_identify(stream);

    pthread_mutex_lock(&lock);
    struct lane *lane = find(id);
    if (lane || (lane = lane_open(id))) {
        lane->submitters++;
        lane->fenced = false;
    }
    pthread_mutex_unlock(&lock);
    return lane;
}

/* The caller counts as a submitter, which keeps the lane open and everyone off its fence. */
static bool lane_fence(struct lane *lane)
{
    struct visit visit;
    CUevent fence = lane->fence;
    bool fenced = !context_enter(lane->id.context, &visit) &&
                  !stream_is_capturing(lane->id.handle) &&
                  (fence || (fence = context_take_event(lane->id.context))) &&
                  !DRIVER(EventRecord, fence, lane->id.handle);

    context_leave(&visit);
    STORE(lane->fence, fence);
    return fenced;
}

void work_end(struct lane *lane, bool queued, bool watched)
{
    bool fenced = watched && lane->id.thread && lane_fence(lane);

    pthread_mutex_lock(&lock);
    lane->fenced = fenced;
    lane->used |= queued;
    lane->stamp = tick();
    /* A refused call may have named no real stream, so it must never be queried. */
    if (!--lane->submitters && !lane->used)
        lane_close(lane);
    pthread_mutex_unlock(&lock);
}

bool work_is_pending(void)
{
    return __atomic_load_n(&lane_count, __ATOMIC_SEQ_CST) != 0;
}

uint64_t work_clock(void)
{
    return LOAD(ticks);
}

void work_stream_finished(CUstream stream, uint64_t clock)
{
    struct stream_id id =
        stream_is_default(stream) ? stream_identify(stream) : (struct stream_id){.handle = stream};

    pthread_mutex_lock(&lock);
    close_if_done_by(find(id), clock);
    pthread_mutex_unlock(&lock);
}

void work_context_finished(CUcontext context, uint64_t clock)
{
    struct lane *lane;

    pthread_mutex_lock(&lock);
    FOR_EACH (lane, lanes, link)
        if (lane->id.context == context)
            close_if_done_by(lane, clock);
    pthread_mutex_unlock(&lock);
}

/* Copies out the newest lane older than `copy`, so that a walk need not hold the lock. */
static bool next_lane(struct lane *copy)
{
    struct lane *lane;

    pthread_mutex_lock(&lock);
    FOR_EACH (lane, lanes, link)
        if (lane->serial < copy->serial && lane->used)
            break;
    if (lane)
        *copy = (struct lane){.id = lane->id,
                              .fence = lane->fenced ? lane->fence : NULL,
                              .serial = lane->serial,
                              .stamp = lane->stamp};
    pthread_mutex_unlock(&lock);
    return lane != NULL;
}

static void close_copy(const struct lane *copy)
{
    struct lane *lane;

    pthread_mutex_lock(&lock);
    FOR_EACH (lane, lanes, link)
        if (lane->serial == copy->serial)
            close_if_done_by(lane, copy->stamp);
    pthread_mutex_unlock(&lock);
}

/* An error does not close the lane: only the end of its context says that nothing more runs. */
static void check(const struct lane *copy, bool wait)
{
    struct visit visit;
    CUstream stream = copy->id.handle;
    CUresult result = context_enter(copy->id.context, &visit);

    if (!result && copy->fence)
        result = wait ? DRIVER(EventSynchronize, copy->fence) : DRIVER(EventQuery, copy->fence);
    else if (!result && stream_is_reachable(copy->id) && !stream_is_capturing(stream))
        result = wait ? DRIVER(StreamSynchronize, stream) : DRIVER(StreamQuery, stream);
    else
        result = CUDA_ERROR_NOT_READY;
    context_leave(&visit);
    if (!result)
        close_copy(copy);
}

static void check_all(bool wait)
{
    for (struct lane copy = {.serial = UINT64_MAX}; !polling_stopped && next_lane(&copy);)
        check(&copy, wait);
}

void work_poll(void)
{
    if (!work_is_pending() || pthread_mutex_trylock(&poll_lock))
        return;
    if (capture_prevent()) {
        check_all(false);
        capture_allow();
    }
    pthread_mutex_unlock(&poll_lock);
}

static CUresult synchronize(CUcontext context)
{
    struct visit visit;
    uint64_t clock = work_clock();
    CUresult result = context_enter(context, &visit);

    if (!result)
        result = DRIVER(CtxSynchronize);
    context_leave(&visit);
    if (!result)
        work_context_finished(context, clock);
    return result;
}

CUresult work_drain(CUcontext context)
{
    /* Synchronizing a context would invalidate a capture in it. */
    if (capture_any()) {
        pthread_mutex_lock(&poll_lock);
        check_all(true);
        pthread_mutex_unlock(&poll_lock);
        /* What is left is in a stream that is being captured now, or in another thread's own. */
        return work_is_pending() ? pool_await_gpu(context) : CUDA_SUCCESS;
    }

    CUresult result = synchronize(context);
    for (struct lane copy = {.serial = UINT64_MAX}; next_lane(&copy);)
        if (copy.id.context != context)
            synchronize(copy.id.context);
    return result;
}

void work_stream_destroying(CUstream stream)
{
    if (!work_is_pending() || stream_is_default(stream))
        return;
    /* Closes finished lanes, so that those of destroyed streams do not pile up. */
    work_poll();

    pthread_mutex_lock(&poll_lock);
    pthread_mutex_lock(&lock);
    struct lane *lane = find((struct stream_id){.handle = stream});
    if (lane)
        lane->submitters++;
    pthread_mutex_unlock(&lock);
    if (lane) {
        bool fenced = lane_fence(lane);
        pthread_mutex_lock(&lock);
        lane->id.handle = NULL;
        lane->fenced = fenced;
        lane->submitters--;
        pthread_mutex_unlock(&lock);
    }
    pthread_mutex_unlock(&poll_lock);
}

void work_launching(void)
{
    pthread_rwlock_rdlock(&launch_gate);
}

void work_hold_launches(void)
{
    pthread_rwlock_wrlock(&launch_gate);
}

void work_leave_gate(void)
{
    pthread_rwlock_unlock(&launch_gate);
}

void work_pause_polling(void)
{
    pthread_mutex_lock(&poll_lock);
}

void work_resume_polling(void)
{
    pthread_mutex_unlock(&poll_lock);
}

void work_forget_context(CUcontext context)
{
    struct lane *lane;

    pthread_mutex_lock(&lock);
    FOR_EACH (lane, lanes, link) {
        if ((!context || lane->id.context == context) && !lane->submitters) {
            lane->fence = NULL;
            lane_close(lane);
        }
    }
    if (!context)
        STORE(following, UNDECIDED);
    pthread_mutex_unlock(&lock);
}

void work_stop_polling(void)
{
    pthread_mutex_lock(&poll_lock);
    polling_stopped = true;
    pthread_mutex_unlock(&poll_lock);
}

void work_forked(void)
{
    lock_reset(&lock);
    lock_reset(&poll_lock);
    launch_gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    ABANDON(lanes);
    ABANDON(spare_lanes);
    lane_count = 0;
}
