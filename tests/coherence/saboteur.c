#include "saboteur.h"

#include "imports.h"
#include "support/support.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Each of these calls takes and returns only integers and pointers, which both of our processors
 * pass alike. So the longest signature, that of syscall(), serves for all. */
typedef long libc_fn(long, long, long, long, long, long, long);

/* Calls that only give something back, such as close and munmap, are never failed. */
/* clang-format off */
#define CALLS(X) \
    /* name, kind, errno, result on failure, what to note after a call */ \
    X(malloc, ALLOCATIONS, ENOMEM, 0, note_allocation) \
    X(calloc, ALLOCATIONS, ENOMEM, 0, note_allocation) \
    X(aligned_alloc, ALLOCATIONS, ENOMEM, 0, note_allocation) \
    X(strdup, ALLOCATIONS, ENOMEM, 0, note_allocation) \
    X(realloc, ALLOCATIONS, ENOMEM, 0, note_realloc) \
    X(pthread_create, ALLOCATIONS, EAGAIN, EAGAIN, NULL) \
    X(mmap, MAPPINGS, ENOMEM, -1, note_mmap) \
    X(mmap64, MAPPINGS, ENOMEM, -1, note_mmap) \
    X(mremap, MAPPINGS, ENOMEM, -1, note_mremap) \
    X(mprotect, MAPPINGS, ENOMEM, -1, NULL) \
    X(madvise, MAPPINGS, EAGAIN, -1, NULL) \
    X(open, OTHER_CALLS, EMFILE, -1, NULL) \
    X(open64, OTHER_CALLS, EMFILE, -1, NULL) \
    X(read, OTHER_CALLS, ENOMEM, -1, NULL) \
    X(pread, OTHER_CALLS, ENOMEM, -1, NULL) \
    X(pread64, OTHER_CALLS, ENOMEM, -1, NULL) \
    X(readlink, OTHER_CALLS, ENOMEM, -1, NULL) \
    X(ioctl, OTHER_CALLS, ENOMEM, -1, NULL) \
    X(msync, OTHER_CALLS, EPERM, -1, NULL) \
    X(syscall, OTHER_CALLS, EPERM, -1, NULL)
/* clang-format on */

enum {
    MAX_EXTENTS = 256
};

static struct {
    pthread_mutex_t lock;
    struct extent {
        uintptr_t start, end;
    } extents[MAX_EXTENTS];
    size_t count;
} mapped = {.lock = PTHREAD_MUTEX_INITIALIZER};

static atomic_long countdown, allocations;
static atomic_int armed_kind;
static const char *_Atomic victim;

static void add_extent(uintptr_t start, uintptr_t end)
{
    if (mapped.count == MAX_EXTENTS)
        abort();
    if (start < end)
        mapped.extents[mapped.count++] = (struct extent){start, end};
}

static void account(uintptr_t start, size_t size, bool is_mapped)
{
    uintptr_t end = start + (size + page_size() - 1) / page_size() * page_size();
    pthread_mutex_lock(&mapped.lock);
    for (size_t i = mapped.count; i-- > 0;) {
        struct extent old = mapped.extents[i];
        if (old.end <= start || end <= old.start)
            continue;
        mapped.extents[i] = mapped.extents[--mapped.count];
        add_extent(old.start, start);
        add_extent(end, old.end);
    }
    if (is_mapped)
        add_extent(start, end);
    pthread_mutex_unlock(&mapped.lock);
}

static void note_allocation(const long *arguments, long result)
{
    (void)arguments;
    allocations += result != 0;
}

static void note_realloc(const long *arguments, long result)
{
    allocations += !arguments[0] && result;
}

static void note_mmap(const long *arguments, long result)
{
    if (result != -1)
        account((uintptr_t)result, (size_t)arguments[1], true);
}

static void note_mremap(const long *arguments, long result)
{
    if (result == -1)
        return;
    account((uintptr_t)arguments[0], (size_t)arguments[1], false);
    account((uintptr_t)result, (size_t)arguments[2], true);
}

static int counted_munmap(void *start, size_t size)
{
    account((uintptr_t)start, size, false);
    return munmap(start, size);
}

static void counted_free(void *memory)
{
    allocations -= memory != NULL;
    free(memory);
}

struct call {
    const char *name;
    enum sabotage kind;
    int error;
    long failure;
    void (*note)(const long *arguments, long result);
    libc_fn *original;
};

#define DEFINE_CALL(name, kind, error, failure, note) \
    static struct call call_##name = {#name, SABOTAGE_##kind, error, failure, note, NULL};
CALLS(DEFINE_CALL)

static bool is_target(const struct call *call, const long *arguments)
{
    if (armed_kind == SABOTAGE_OLD_MREMAP)
        return call == &call_mremap && (arguments[3] & MREMAP_FIXED);

    /* No kernel fails these. */
    if (call == &call_syscall &&
        (arguments[0] == SYS_gettid ||
         (arguments[0] == SYS_futex && (arguments[2] & FUTEX_CMD_MASK) != FUTEX_WAKE_OP)))
        return false;
    return (int)call->kind == armed_kind;
}

static long intercept(const struct call *call, const long *a)
{
    if (countdown > 0 && is_target(call, a) && --countdown == 0) {
        victim = call->name;
        if (armed_kind == SABOTAGE_OLD_MREMAP)
            counted_munmap((void *)a[4], (size_t)a[2]);
        errno = call->error;
        return call->failure;
    }
    long result = call->original(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
    if (call->note)
        call->note(a, result);
    return result;
}

#define DEFINE_STAND_IN(name, ...)                                                      \
    static long stand_in_##name(long a, long b, long c, long d, long e, long f, long g) \
    {                                                                                   \
        return intercept(&call_##name, (const long[]){a, b, c, d, e, f, g});            \
    }
CALLS(DEFINE_STAND_IN)

void saboteur_install(void)
{
#define REDIRECT(name, ...) call_##name.original = import_redirect(#name, stand_in_##name);
    CALLS(REDIRECT)
    EXPECT(call_mremap.original);
    EXPECT(import_redirect("munmap", counted_munmap));
    EXPECT(import_redirect("free", counted_free));
}

void saboteur_arm(enum sabotage kind, long nth)
{
    armed_kind = kind;
    countdown = nth;
}

const char *saboteur_victim(void)
{
    return victim;
}

long saboteur_live_allocations(void)
{
    return allocations;
}

size_t saboteur_mapped_bytes(void)
{
    size_t total = 0;
    pthread_mutex_lock(&mapped.lock);
    for (size_t i = 0; i < mapped.count; i++)
        total += mapped.extents[i].end - mapped.extents[i].start;
    pthread_mutex_unlock(&mapped.lock);
    return total;
}

void saboteur_forget(const void *start, size_t size)
{
    account((uintptr_t)start, size, false);
}
