/* Every entry point, made from the table: the exports, and those that lookups hand out. */
#include "shim/api/api.h"
#include "shim/interpose/hooks.h"
#include "shim/interpose/signature.h"
#include "shim/registry/translation.h"

#include <errno.h>

void *_Atomic hook_slots[HOOK_COUNT][RUNTIME_SLOTS];

/* The words that the table's rows are written in. */
#define ALWAYS true
#define RESCUED table_is_needed()
#define CONCEALING api_conceals()
#define FOLLOWED work_is_followed()
#define A(n) (arguments->a##n)
#define HOST(n) ((struct end){CU_MEMORYTYPE_HOST, (void *)&A(n), 0, NULL})
#define DEVICE(n) ((struct end){CU_MEMORYTYPE_DEVICE, &A(n), 0, NULL})
#define PEER(n, context) ((struct end){CU_MEMORYTYPE_DEVICE, &A(n), 0, A(context)})
#define UNIFIED(n) ((struct end){CU_MEMORYTYPE_UNIFIED, &A(n), 0, NULL})
#define ARRAY(n, offset) ((struct end){CU_MEMORYTYPE_ARRAY, &A(n), A(offset), NULL})
#define BLOCKING ((struct queue){call_stream(call, NULL), true})
#define ON(n) ((struct queue){call_stream(call, A(n)), false})
#define IF_GIVEN(n) (A(n) ? *A(n) : NULL)
#define WAIT(...) ((struct wait){__VA_ARGS__})
#define SHAPE(pitch, value, width, height) \
    ((CUDA_MEMSET_NODE_PARAMS){0, pitch, value, sizeof(value), width, height})
#define KERNEL(packed)                                                                 \
    (&(CUDA_KERNEL_NODE_PARAMS){A(1), A(2), A(3), A(4), A(5), A(6), A(7), A(8), A(10), \
                                .extra = (packed)})
#define ADDING(count) ((struct node_edit){NODE_ADD, A(1), A(2), A(3), A(count), NULL, NULL})
#define SETTING ((struct node_edit){.action = NODE_SET, .node = A(1)})
#define SETTING_IN_EXEC ((struct node_edit){.action = NODE_SET_IN_EXEC, .exec = A(1), .node = A(2)})

static inline CUresult explained(CUresult result)
{
    if (result == CUDA_ERROR_ILLEGAL_ADDRESS)
        explain_kernel_fault();
    return result;
}

/* A runtime's handler is not "inside": the driver calls that the runtime makes need their hooks. */
#define DEFINE_ROW(row, is_driver, when, types, ...)                                       \
    struct row##_arguments {                                                               \
        MEMBERS types                                                                      \
    };                                                                                     \
    static CUresult row##_invoke(void *real, const void *stored)                           \
    {                                                                                      \
        const struct row##_arguments *arguments = stored;                                  \
        return ((CUresult(*) types)real)STORED types;                                      \
    }                                                                                      \
    __attribute__((noinline)) static CUresult row##_run(void *real, bool per_thread,       \
                                                        struct row##_arguments *arguments) \
    {                                                                                      \
        if (!real)                                                                         \
            return CUDA_ERROR_NOT_SUPPORTED;                                               \
        if (call_is_nested())                                                              \
            return row##_invoke(real, arguments);                                          \
        if (!(when))                                                                       \
            return explained(row##_invoke(real, arguments));                               \
                                                                                           \
        struct call *call = &(struct call){real, arguments, row##_invoke, per_thread};     \
        int saved_errno = errno;                                                           \
        call_inside = is_driver;                                                           \
        CUresult result = __VA_ARGS__;                                                     \
        call_inside = false;                                                               \
        errno = saved_errno;                                                               \
        return explained(result);                                                          \
    }

#define DEFINE_ENTRY(name, row, real, per_thread, types)                             \
    CUresult name PARAMETERS types                                                   \
    {                                                                                \
        return row##_run(real, per_thread, &(struct row##_arguments){VALUES types}); \
    }
#define DEFINE_SLOT(row, symbol, per_thread, types, slot)                                          \
    static DEFINE_ENTRY(symbol##_in_slot_##slot, row, hook_slots[HOOK_##symbol][slot], per_thread, \
                        types)

static inline void *linked(enum hook hook)
{
    void *real = hook_slots[hook][BY_LINKING];

    return real ? real : hook_linked(hook, NULL);
}

#define DRIVER_SLOTS_OF(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3)
#define RUNTIME_SLOTS_OF(X, ...)    \
    DRIVER_SLOTS_OF(X, __VA_ARGS__) \
    X(__VA_ARGS__, 4) X(__VA_ARGS__, 5) X(__VA_ARGS__, 6) X(__VA_ARGS__, 7) X(__VA_ARGS__, 8)

#define DEFINE_FORM(base, row, symbol, version, per_thread, types)               \
    EXPORTED DEFINE_ENTRY(symbol, row, linked(HOOK_##symbol), per_thread, types) \
        DRIVER_SLOTS_OF(DEFINE_SLOT, row, symbol, per_thread, types)

#define HOOK(base, suffix, version, form, when, types, ...)  \
    DEFINE_ROW(base##suffix, true, when, types, __VA_ARGS__) \
    FORMS(DEFINE_FORM, base, suffix, version, form, types)
#define RUNTIME(name, types, ...)                                                            \
    DEFINE_ROW(name, false, ALWAYS, types, __VA_ARGS__)                                      \
    EXPORTED DEFINE_ENTRY(name, name, hook_linked(HOOK_##name, __builtin_return_address(0)), \
                          false, types) RUNTIME_SLOTS_OF(DEFINE_SLOT, name, name, false, types)
#include "shim/interpose/hooks.def"
#undef HOOK
#undef RUNTIME

/* A switch, where a table of pointers would have to be relocated in every process that starts. */
void *hook_entry(enum hook hook, enum hook_slot slot)
{
#define RETURN_SLOT(symbol, number) \
    if (slot == (number))           \
        return (void *)symbol##_in_slot_##number;
#define CASE(symbol, slots_of) \
    case HOOK_##symbol:        \
        slots_of(RETURN_SLOT, symbol) break;
#define CASE_FOR_FORM(base, row, symbol, version, per_thread, types) CASE(symbol, DRIVER_SLOTS_OF)
#define HOOK(base, suffix, version, form, when, types, ...) \
    FORMS(CASE_FOR_FORM, base, suffix, version, form, types)
#define RUNTIME(name, ...) CASE(name, RUNTIME_SLOTS_OF)
    switch (hook) {
#include "shim/interpose/hooks.def" /* NOLINT(readability-duplicate-include): a second use of the table */
    case HOOK_COUNT:
        break;
    }
    return NULL;
}
