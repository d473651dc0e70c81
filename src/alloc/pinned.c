#include "alloc/pinned.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "alloc/settings.h"
#include "shim/gpu/abi.h"

enum {
    EXIT_WAIT_MS = 1000,
};

static struct {
    CUresult (*init)(unsigned flags);
    CUresult (*device_get)(CUdevice *device, int ordinal);
    CUresult (*context_create)(CUcontext *context, unsigned flags, CUdevice device);
    CUresult (*context_set)(CUcontext context);
    CUresult (*exchange_capture_mode)(int *mode);
    CUresult (*host_alloc)(void **memory, size_t size, unsigned flags);
    CUresult (*host_free)(void *memory);
    CUresult (*device_pointer)(CUdeviceptr *address, void *memory, unsigned flags);
} cu;

static pthread_mutex_t connect_mutex = PTHREAD_MUTEX_INITIALIZER;
static CUdevice device;
static CUcontext context;

static atomic_bool attached, closed;
static atomic_int threads_in_driver;

static bool find_calls(void *library)
{
    return (cu.init = dlsym(library, "cuInit")) &&
           (cu.device_get = dlsym(library, "cuDeviceGet")) &&
           (cu.context_create = dlsym(library, "cuCtxCreate_v2")) &&
           (cu.context_set = dlsym(library, "cuCtxSetCurrent")) &&
           (cu.exchange_capture_mode = dlsym(library, "cuThreadExchangeStreamCaptureMode")) &&
           (cu.host_alloc = dlsym(library, "cuMemHostAlloc")) &&
           (cu.host_free = dlsym(library, "cuMemFreeHost")) &&
           (cu.device_pointer = dlsym(library, "cuMemHostGetDevicePointer_v2"));
}

/* Keeps helpers out of a driver that is about to take itself apart. */
static void close_at_exit(void)
{
    closed = true;
    for (int waited = 0; threads_in_driver && waited < EXIT_WAIT_MS; waited++)
        usleep(1000);
}

/*
 * No child of a process that has called cuInit can use CUDA, so that call is left to the program
 * unless the user says otherwise. Until it is made, cuDeviceGet fails and no reference is kept.
 */
static bool attach(void)
{
    bool early = settings_start_early();
    void *library = dlopen("libcuda.so.1", RTLD_NOW | (early ? 0 : RTLD_NOLOAD));
    bool usable = library && find_calls(library);

    if (early && (!usable || cu.init(0) != CUDA_SUCCESS)) {
        closed = true;
    } else if (usable && cu.device_get(&device, 0) == CUDA_SUCCESS) {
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
    return cu.exchange_capture_mode(&mode) == CUDA_SUCCESS;
}

static bool have_context(void)
{
    CUcontext created;
    if (!context && cu.context_create(&created, CU_CTX_MAP_HOST, device) == CUDA_SUCCESS)
        context = created;
    return context != NULL;
}

static bool connect_thread(void)
{
    pthread_mutex_lock(&connect_mutex);
    bool ready = (attached || attach()) && relax_capture_mode() && have_context();
    pthread_mutex_unlock(&connect_mutex);
    return ready && cu.context_set(context) == CUDA_SUCCESS;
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
    void *base;
    CUdeviceptr address;
    if (cu.host_alloc(&base, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP))
        return NULL;
    if (cu.device_pointer(&address, base, 0) == CUDA_SUCCESS && address == (uintptr_t)base)
        return base;
    cu.host_free(base);
    return NULL;
}

bool pinned_is_possible(void)
{
    return !closed;
}

bool pinned_allocate(struct block *block, size_t alignment, size_t length)
{
    /* The driver promises no alignment, and packs small allocations into shared pages. */
    size_t padded;
    if (__builtin_add_overflow(length, alignment, &padded) || !enter_driver())
        return false;
    char *base = allocate_with_one_address(padded);
    leave_driver();

    if (base)
        *block = (struct block){base + (-(uintptr_t)base & (alignment - 1)), length, base};
    return base != NULL;
}

void pinned_free(const struct block *block)
{
    if (enter_driver()) {
        cu.host_free(block->base);
        leave_driver();
    }
}

void pinned_after_fork_in_child(void)
{
    if (attached || threads_in_driver)
        closed = true;
    threads_in_driver = 0;
}
