/*
 * Turns calls.def into the model's exports and its part of cuGetProcAddress. It is built once for
 * each API_VERSION, which leaves out the later rows.
 */
#include <limits.h>
#include <pthread.h>
#include <string.h>

#include "board/common/failure.h"
#include "board/common/profile.h"
#include "board/common/rules.h"
#include "board/common/util.h"
#include "board/model/host.h"
#include "board/model/real.h"

#define LATEST INT_MAX

#define OLD(...) __VA_ARGS__
#if API_VERSION > 10020
#define NEW(...) __VA_ARGS__
#else
#define NEW(...)
#endif
#define CALL(since, ...) since(FORM(__VA_ARGS__))

struct call {
    const char *name, *symbol;
    int first, end;
    void *function, *real;
};

enum row {
#define FORM(name, suffix, ...) ROW_##name##suffix,
#include "board/model/calls.def"
#undef FORM
    ROWS,
};

#define FORM(name, suffix, first, end, parameters, body) EXPORT CUresult name##suffix parameters;
#include "board/model/calls.def"
#undef FORM

static struct call calls[] = {
#define FORM(name, suffix, first, end, ...) {#name, #name #suffix, first, end, name##suffix, NULL},
#include "board/model/calls.def"
#undef FORM
};

static bool settings_valid;
static pthread_mutex_t failure_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_failure(void)
{
    pthread_mutex_lock(&failure_lock);
}

static void unlock_failure(void)
{
    pthread_mutex_unlock(&failure_lock);
}

static void load(void)
{
    settings_valid = profile_load();
    for (size_t i = 0; i < ROWS; i++)
        calls[i].real = real_symbol(calls[i].symbol);
    host_start();
    pthread_atfork(lock_failure, unlock_failure, unlock_failure);
}

static CUresult enter(const struct call *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    lock_failure();
    CUresult result = failure_due(call->name);
    unlock_failure();
    return call->real ? result : CUDA_ERROR_NOT_SUPPORTED;
}

__attribute__((unused)) static CUresult substitute(CUresult result, const char *name,
                                                   void **function, int version)
{
    for (size_t i = 0; !result && *function && i < ROWS; i++)
        if (version >= calls[i].first && version < calls[i].end && strcmp(name, calls[i].name) == 0)
            *function = calls[i].function;
    return result;
}

static CUresult limit_attribute(CUresult result, int attribute, int *value)
{
    TRY(result);
    rules_limit_attribute(attribute, value);
    if (board.two_addresses &&
        (attribute == CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM ||
         attribute == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS))
        *value = 0;
    return CUDA_SUCCESS;
}

#define FORM(name, suffix, first, end, parameters, body)                                         \
    CUresult name##suffix parameters                                                             \
    {                                                                                            \
        TRY(enter(&calls[ROW_##name##suffix]));                                                  \
        __attribute__((unused)) __typeof__(name##suffix) *real = calls[ROW_##name##suffix].real; \
        return body;                                                                             \
    }
#include "board/model/calls.def"
#undef FORM
