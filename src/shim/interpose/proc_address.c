/* Both forms of cuGetProcAddress: the real lookup first, then the wrapper that fits its answer. */
#include "shim/interpose/hooks.h"
#include "util/log.h"

/* Beyond this a driver may know a signature that the table does not. */
enum {
    LAST_VERSION_TRUSTED = 13000
};

struct lookup {
    struct call *call;
    void ***function;
    int *version;
    uint64_t *flags;
};

/* Whether the driver gives the same function when it is asked for exactly this hook. */
static bool is_same(const struct lookup *lookup, enum hook hook, const void *real)
{
    void *other = NULL;

    *lookup->function = &other;
    *lookup->version = hook_name(hook)->version;
    *lookup->flags = hook_name(hook)->per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                                 : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
    bool same = !call_forward(lookup->call) && other == real;
    *lookup->function = NULL;
    return same;
}

CUresult proc_address(struct call *call, const char *name, void ***function, int *version,
                      uint64_t *flags)
{
    const struct lookup lookup = {call, function, version, flags};
    bool per_thread = *flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    void **answer = *function;
    int asked = *version;

    CUresult result = call_forward(call);
    if (result || !name || !answer || !*answer)
        return result;

    /* A call that has no per-thread form ignores the flag. */
    enum hook hook = hook_by_version(name, asked, per_thread);
    if (hook == HOOK_COUNT)
        hook = hook_by_version(name, asked, false);
    if (hook == HOOK_COUNT)
        return CUDA_SUCCESS;

    if (asked > LAST_VERSION_TRUSTED && !is_same(&lookup, hook, *answer))
        log_line(LOG_ERROR, "%s has a form in CUDA version %d that is not hooked", name, asked);
    else
        *answer = hook_wrap(hook, BY_PROC_ADDRESS, *answer);
    return CUDA_SUCCESS;
}
