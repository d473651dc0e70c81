#include "alloc/driver_memory.h"

#include "alloc/for_shim.h"
#include "os/lock.h"
#include "shim/gpu/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    EXIT_WAIT_MS = 1000,
};

static bool starts_early;
static CUdevice device;
static CUcontext context;

static atomic_bool attached, closed;
static atomic_int threads_in_driver;

NOT_INHERITED static _Atomic uint64_t pinned_bytes, *_Atomic shown_bytes;

/* Again if another thread has changed the total, or an older one could be stored last. */
static void count(uint64_t change)
{
    pinned_bytes += change;
    while (shown_bytes && *shown_bytes != pinned_bytes)
        *shown_bytes = pinned_bytes;
}

void pinshim_alloc_count_in(_Atomic uint64_t *bytes)
{
    shown_bytes = bytes;
    count(0);
}

void driver_memory_start_early(void)
{
    starts_early = true;
}

bool driver_memory_is_in_reach(void)
{
    return !closed && (attached || starts_early || driver_symbol("cuInit"));
}

/* Keeps helpers out of a driver that is about to take itself apart. */
static void close_at_exit(void)
{
    closed = true;
    for (int waited = 0; threads_in_driver && waited < EXIT_WAIT_MS; waited++)
        usleep(1000);
}

/*
 * The blocks must outlast the program's own use of the driver, so this keeps a reference to it.
 * No child of a process that has called cuInit can use CUDA, so that call is left to the program
 * unless the user says otherwise. Until it is made, cuDeviceGet fails and no reference is kept.
 */
static bool attach(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | (starts_early ? 0 : RTLD_NOLOAD));

    driver_check_unloaded();
    if (starts_early && (!library || DRIVER(Init, 0) != CUDA_SUCCESS)) {
        closed = true;
    } else if (library && DRIVER(DeviceGet, &device, 0) == CUDA_SUCCESS) {
        attached = true;
        atexit(close_at_exit);
    } else if (library) {
        dlclose(library);
    }
    return attached;
}

/* In any other mode, allocating would invalidate a capture on one of the program's threads. */
static bool relax_capture_mode(void)
{
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    return DRIVER(ThreadExchangeStreamCaptureMode, &mode) == CUDA_SUCCESS;
}

static bool have_context(void)
{
    CUcontext created;
    if (!context && DRIVER(CtxCreate, &created, CU_CTX_MAP_HOST, device) == CUDA_SUCCESS)
        context = created;
    return context != NULL;
}

static bool connect_thread(void)
{
    HOLD(LOCK_ALLOCATOR_CONTEXT);
    return (attached || attach()) && relax_capture_mode() && have_context() &&
           DRIVER(CtxSetCurrent, context) == CUDA_SUCCESS;
}

static void leave_driver(void)
{
    threads_in_driver--;
}

static bool enter_driver(void)
{
    threads_in_driver++;
    if (!closed && connect_thread())
        return true;
    leave_driver();
    return false;
}

static void *allocate_with_one_address(size_t size)
{
    void *base = NULL;
    CUdeviceptr address = 0;
    if (DRIVER(MemHostAlloc, &base, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP))
        return NULL;
    if (!DRIVER(MemHostGetDevicePointer, &address, base, 0) && address == (uintptr_t)base)
        return base;
    DRIVER(MemFreeHost, base);
    return NULL;
}

bool driver_memory_allocate(struct block_shape shape, struct block *block)
{
    /* The driver promises no alignment, and packs small allocations into shared pages. */
    size_t padded;
    if (__builtin_add_overflow(shape.length, shape.alignment, &padded) || !enter_driver())
        return false;
    char *base = allocate_with_one_address(padded);
    leave_driver();

    size_t padding = -(uintptr_t)base & (shape.alignment - 1);
    if (!base)
        return false;
    *block = (struct block){base + padding, shape.length, base};
    count(block->length);
    return true;
}

void driver_memory_free(const struct block *block)
{
    if (enter_driver()) {
        DRIVER(MemFreeHost, block->base);
        count(-block->length);
        leave_driver();
    }
}

void driver_memory_forked(void)
{
    if (attached || threads_in_driver)
        closed = true;
    threads_in_driver = 0;
}
