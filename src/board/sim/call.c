#include "board/sim/call.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "board/common/failure.h"
#include "board/common/pinned.h"
#include "board/common/profile.h"
#include "board/common/rules.h"
#include "board/control.h"
#include "board/sim/capture.h"
#include "board/sim/context.h"
#include "board/sim/peer.h"
#include "board/sim/queue.h"
#include "board/sim/region.h"

enum {
    SYMBOL_FOUND,
    SYMBOL_UNKNOWN,
    SYMBOL_TOO_NEW
};

pthread_mutex_t sim_lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local struct call *call_in_progress;

static _Thread_local int caller_errno;
/* This thread's. A new one finds it above 0 only in a signal handler that interrupted a call. */
static _Thread_local volatile sig_atomic_t open_calls;
static _Atomic pid_t initialized_in;
static bool settings_valid, unloaded;
static int calls_in_progress;

/* A child's copy of the lock may be held by a thread that it does not have. */
static bool in_forked_child(void)
{
    pid_t pid = initialized_in;
    return pid && pid != getpid();
}

static void lock(void)
{
    static bool settings_read;
    if (!in_forked_child())
        pthread_mutex_lock(&sim_lock);
    if (!settings_read)
        settings_valid = profile_load();
    settings_read = true;
}

static void unlock(void)
{
    if (!in_forked_child())
        pthread_mutex_unlock(&sim_lock);
}

static CUresult check_needs(unsigned needs)
{
    if (needs == ANY)
        return CUDA_SUCCESS;
    if (!initialized_in || in_forked_child())
        return CUDA_ERROR_NOT_INITIALIZED;
    if (unloaded)
        return CUDA_ERROR_DEINITIALIZED;
    if (queue_on_worker)
        return CUDA_ERROR_NOT_PERMITTED;
    if ((needs & CTX) == CTX)
        TRY(context_check(context_current()));
    return (needs & NO_CAPTURE) == NO_CAPTURE ? capture_check_unsafe_call() : CUDA_SUCCESS;
}

/* The interrupted call may hold the lock for good, or only have been waiting. */
static bool lock_in_handler(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 1;
    return pthread_mutex_timedlock(&sim_lock, &deadline) == 0;
}

CUresult call_enter(struct call *call)
{
    static _Thread_local bool stranded;
    caller_errno = errno;
    if (open_calls && (stranded || (stranded = !lock_in_handler())))
        return CUDA_ERROR_DEINITIALIZED;
    if (!open_calls++)
        lock();
    calls_in_progress++;
    call->uses++;
    call_in_progress = call;
    CUresult result = failure_due(call->name);
    if (!result)
        result = check_needs(call->needs);
    return result ? call_leave(result) : CUDA_SUCCESS;
}

CUresult call_leave(CUresult result)
{
    calls_in_progress--;
    unlock();
    open_calls--;
    errno = caller_errno;
    return result;
}

CUresult call_init(unsigned flags)
{
    if (in_forked_child())
        return CUDA_ERROR_NOT_INITIALIZED;
    if (flags || !settings_valid)
        return CUDA_ERROR_INVALID_VALUE;
    initialized_in = getpid();
    return CUDA_SUCCESS;
}

static bool has_per_thread_form(const char *name)
{
    for (const struct call *call = calls; call < calls + call_count; call++)
        if (call->per_thread && strcmp(call->name, name) == 0)
            return true;
    return false;
}

CUresult call_find(const char *name, void **function, int version, uint64_t flags, int *status)
{
    const struct call *best = NULL;
    int outcome = SYMBOL_UNKNOWN;

    if (!name || !function || flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ||
        version > api_version)
        return CUDA_ERROR_INVALID_VALUE;
    bool per_thread =
        flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM && has_per_thread_form(name);
    for (const struct call *call = calls; call < calls + call_count; call++) {
        if (call->per_thread != per_thread || strcmp(call->name, name) != 0)
            continue;
        outcome = SYMBOL_TOO_NEW;
        if (call->version <= version && (!best || call->version > best->version))
            best = call;
    }
    *function = best ? (void *)best->function : NULL;
    if (status)
        *status = best ? SYMBOL_FOUND : outcome;
    return best ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/* The second form reports an unknown name by the status alone. */
CUresult call_find_v2(const char *name, void **function, int version, uint64_t flags, int *status)
{
    CUresult result = call_find(name, function, version, flags, status);
    return result == CUDA_ERROR_NOT_FOUND ? CUDA_SUCCESS : result;
}

EXPORT void pinshim_board_fail(const char *name, long nth, int code)
{
    lock();
    failure_arm(name, nth, code);
    unlock();
}

EXPORT bool pinshim_board_failed(void)
{
    lock();
    bool happened = failure_happened();
    unlock();
    return happened;
}

EXPORT void pinshim_board_peer(struct board_peer played)
{
    lock();
    played_peer = played;
    unlock();
}

static long long count(const char *what)
{
    const struct {
        const char *name;
        size_t value;
    } gauges[] = {
        {"pinned_bytes", ledger_allocated.bytes},   {"pinned_blocks", ledger_allocated.count},
        {"registrations", ledger_registered.count}, {"registered_bytes", ledger_registered.bytes},
        {"events", object_count(OBJECT_EVENT)},     {"streams", object_count(OBJECT_STREAM)},
        {"host_operands", region_host_operands},    {"dead_pushes", context_dead_pushes},
    };
    long long uses = -1;

    for (size_t i = 0; i < COUNT_OF(gauges); i++)
        if (strcmp(what, gauges[i].name) == 0)
            return (long long)gauges[i].value;
    for (const struct call *call = calls; call < calls + call_count; call++)
        if (strcmp(what, "*") == 0 ? failure_any_covers(call->name) : !strcmp(what, call->name))
            uses = (uses < 0 ? 0 : uses) + call->uses;
    return uses;
}

EXPORT long long pinshim_board_count(const char *what)
{
    lock();
    long long value = what ? count(what) : -1;
    unlock();
    return value;
}

/* At dlclose no thread may be left in this library. At exit others may still be in a call. */
__attribute__((destructor)) static void unload(void)
{
    if (!initialized_in || in_forked_child())
        return;
    /* Exit from a signal handler: the state is in mid-change, and its lock may never be free. */
    if (open_calls) {
        queue_stopping = true;
        return;
    }
    lock();
    unloaded = true;
    if (queue_stop_workers() && calls_in_progress == 0) {
        pinned_keep_mappings();
        context_free_all();
    }
    unlock();
}
