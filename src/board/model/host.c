#include "board/model/host.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "board/common/pinned.h"
#include "board/common/profile.h"
#include "board/common/rules.h"
#include "board/common/util.h"
#include "board/model/real.h"
#include "board/model/second_address.h"

enum {
    ALL_ALLOCATION_FLAGS = 7
};

struct entry {
    struct span span;
    struct span_set *ledger;
    LIST_ENTRY(entry) link;
    struct pinned pinned;         /* set if the model made the memory */
    struct second_address second; /* set if the real driver was given another address */
    unsigned flags;
    bool settled; /* no call of the real driver on it is under way */
};

static struct {
    CUresult (*host_register)(void *, size_t, unsigned);
    CUresult (*host_unregister)(void *);
    CUresult (*host_allocate)(void **, size_t, unsigned);
    CUresult (*host_free)(void *);
    CUresult (*get_attribute)(void *, int, CUdeviceptr);
    CUresult (*get_context)(CUcontext *);
} real;

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, entry) entries;

static void lock(void)
{
    pthread_mutex_lock(&ledger_lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&ledger_lock);
}

void host_start(void)
{
    real.host_register = real_symbol("cuMemHostRegister_v2");
    real.host_unregister = real_symbol("cuMemHostUnregister");
    real.host_allocate = real_symbol("cuMemHostAlloc");
    real.host_free = real_symbol("cuMemFreeHost");
    real.get_attribute = real_symbol("cuPointerGetAttribute");
    real.get_context = real_symbol("cuCtxGetCurrent");
    /* A page can have only one second address. */
    if (board.two_addresses)
        board.granule = larger(board.granule, page_size());
    pthread_atfork(lock, unlock, unlock);
}

/* Under the lock. NULL if memory ran out. */
static struct entry *entry_new(struct span_set *ledger, void *pointer, size_t size)
{
    struct entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return NULL;
    entry->span = (struct span){(uintptr_t)pointer, size};
    entry->ledger = ledger;
    /* An address can be handed out again before the thread that freed it has said so. */
    for (struct span *old; (old = span_find(ledger, entry->span.start, size));)
        span_remove(ledger, old);
    span_add(ledger, &entry->span);
    LIST_INSERT_HEAD(&entries, entry, link);
    return entry;
}

/* Under the lock. */
static void entry_free(struct entry *entry)
{
    span_remove(entry->ledger, &entry->span);
    LIST_REMOVE(entry, link);
    if (entry->pinned.block)
        pinned_free(&entry->pinned);
    second_address_drop(&entry->second);
    free(entry);
}

static struct entry *entry_at(const struct span_set *ledger, const void *pointer)
{
    return (struct entry *)span_find(ledger, (uintptr_t)pointer, 1);
}

/* Takes charge of the entry that starts at `pointer`, for a call that may end it. */
static struct entry *claim(const struct span_set *ledger, const void *pointer)
{
    lock();
    struct entry *entry = entry_at(ledger, pointer);
    if (entry && entry->settled && entry->span.start == (uintptr_t)pointer)
        entry->settled = false;
    else
        entry = NULL;
    unlock();
    return entry;
}

static void settle(struct entry *entry, bool keep)
{
    lock();
    if (entry && keep)
        entry->settled = true;
    else if (entry)
        entry_free(entry);
    unlock();
}

/* What the driver says before it looks at the range, such as that a capture forbids the call. */
static CUresult general_objection(CUresult refusal)
{
    CUresult result = real.host_register(NULL, 0, 0);
    return result == CUDA_ERROR_INVALID_VALUE ? refusal : result;
}

CUresult host_register(void *pointer, size_t size, unsigned flags)
{
    lock();
    CUresult result = rules_check_register((uintptr_t)pointer, size, flags);
    struct entry *entry = result ? NULL : entry_new(&ledger_registered, pointer, size);
    if (entry && board.two_addresses)
        result = second_address_make(&entry->second, entry->span);
    unlock();
    if (!entry)
        return general_objection(result ? result : CUDA_ERROR_OUT_OF_MEMORY);
    result = result ? general_objection(result)
                    : real.host_register(host_as_registered(pointer), size, flags);
    settle(entry, result == CUDA_SUCCESS);
    return result;
}

CUresult host_unregister(void *pointer)
{
    lock();
    bool allocated = entry_at(&ledger_allocated, pointer) != NULL;
    unlock();
    if (allocated)
        return general_objection(CUDA_ERROR_INVALID_VALUE);
    struct entry *entry = claim(&ledger_registered, pointer);
    CUresult result = real.host_unregister(host_as_registered(pointer));
    settle(entry, result && result != CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    return result;
}

static CUresult allocate_from_driver(void **result, size_t size, unsigned flags)
{
    TRY(real.host_allocate(result, size, flags));
    lock();
    struct entry *entry = result && size ? entry_new(&ledger_allocated, *result, size) : NULL;
    unlock();
    settle(entry, true);
    return CUDA_SUCCESS;
}

static struct entry *entry_with_pages(size_t size, unsigned flags, CUcontext context)
{
    struct pinned pinned;
    if (!pinned_allocate(&pinned, size, context))
        return NULL;
    struct entry *entry = entry_new(&ledger_allocated, pinned.host, size);
    if (!entry) {
        pinned_free(&pinned);
        return NULL;
    }
    entry->pinned = pinned;
    entry->flags = flags;
    return entry;
}

static CUresult allocate_as_tegra(void **pointer, size_t size, unsigned flags, CUcontext context)
{
    lock();
    struct entry *entry = entry_with_pages(size, flags, context);
    unlock();
    if (!entry)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result =
        real.host_register(entry->pinned.host, size,
                           CU_MEMHOSTREGISTER_DEVICEMAP | (flags & CU_MEMHOSTALLOC_PORTABLE));
    *pointer = result ? NULL : entry->pinned.host;
    settle(entry, result == CUDA_SUCCESS);
    return result;
}

CUresult host_allocate(void **result, size_t size, unsigned flags)
{
    CUcontext context = NULL;
    lock();
    CUresult refusal = rules_check_allocate(size);
    unlock();
    TRY(refusal);
    /* The real driver also answers every bad call. */
    if (board.alias == ALIAS_MREMAP || !result || !size || flags > ALL_ALLOCATION_FLAGS ||
        real.get_context(&context) || !context)
        return allocate_from_driver(result, size, flags);
    return allocate_as_tegra(result, size, flags, context);
}

CUresult host_free(void *pointer)
{
    struct entry *entry = claim(&ledger_allocated, pointer);
    CUresult result =
        entry && entry->pinned.block ? real.host_unregister(pointer) : real.host_free(pointer);
    settle(entry, result != CUDA_SUCCESS);
    return result;
}

CUresult host_adjust_flags(CUresult result, unsigned *flags, void *pointer)
{
    lock();
    const struct entry *entry = entry_at(&ledger_allocated, pointer);
    if (!result && entry && entry->pinned.block)
        *flags = entry->flags | CU_MEMHOSTALLOC_DEVICEMAP;
    unlock();
    return result;
}

void *host_as_registered(void *pointer)
{
    if (!board.two_addresses)
        return pointer;
    lock();
    const struct entry *entry = entry_at(&ledger_registered, pointer);
    uintptr_t address = (uintptr_t)pointer + (entry ? entry->second.distance : 0);
    unlock();
    return (void *)address;
}

/* The program's address for one that the real driver gave. */
static uintptr_t first_address(uintptr_t address)
{
    const struct entry *entry;
    lock();
    LIST_FOREACH (entry, &entries, link)
        if (address - entry->second.distance - entry->span.start < entry->span.size)
            break;
    address -= entry ? entry->second.distance : 0;
    unlock();
    return address;
}

CUresult host_adjust_addresses(CUresult result, unsigned count, const int *attributes,
                               void *const *values, void *pointer)
{
    for (unsigned i = 0; board.two_addresses && !result && i < count; i++)
        if (attributes[i] == CU_POINTER_ATTRIBUTE_HOST_POINTER ||
            (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR &&
             host_as_registered(pointer) != pointer))
            *(uintptr_t *)values[i] = first_address(*(uintptr_t *)values[i]);
    return result;
}

static bool driver_forgot(const struct entry *entry)
{
    unsigned type;
    CUresult result = real.get_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                         entry->span.start + entry->second.distance);
    return result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_CONTEXT ||
           result == CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult host_forget_dead(CUresult result)
{
    lock();
    for (struct entry *entry = LIST_FIRST(&entries), *next; entry && !result; entry = next) {
        next = LIST_NEXT(entry, link);
        if (entry->settled && driver_forgot(entry))
            entry_free(entry);
    }
    unlock();
    return result;
}
