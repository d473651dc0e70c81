#include "board/sim/memory.h"

#include "board/common/rules.h"
#include "board/sim/context.h"
#include "board/sim/device.h"
#include "board/sim/queue.h"
#include "board/sim/region.h"

enum {
    PITCH_UNIT = 512,
    ALL_ALLOCATION_FLAGS = 7
};

CUresult memory_allocate(CUdeviceptr *result, size_t size)
{
    if (!result || !size)
        return CUDA_ERROR_INVALID_VALUE;
    const struct region *region = region_new_device(context_current(), size);
    return region ? GIVE(result, region->device.start) : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult memory_allocate_pitch(CUdeviceptr *result, size_t *pitch, size_t width, size_t height,
                               unsigned element)
{
    size_t size;
    if (!pitch || (element != 4 && element != 8 && element != 16))
        return CUDA_ERROR_INVALID_VALUE;
    *pitch = round_up(width, PITCH_UNIT);
    if (__builtin_mul_overflow(*pitch, height, &size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return memory_allocate(result, size);
}

/* Work in any context may be using the region. */
static CUresult end_when_idle(struct region *region)
{
    CUcontext context = region->object.context;
    object_retain(region);
    queue_drain(NULL);
    object_destroy(region);
    object_release(region);
    return context->fault;
}

CUresult memory_free(CUdeviceptr address)
{
    struct region *region = region_at_device(address);
    if (!address)
        return CUDA_SUCCESS;
    if (!region || region->kind != REGION_DEVICE || region->device.start != address)
        return CUDA_ERROR_INVALID_VALUE;
    return end_when_idle(region);
}

CUresult memory_get_info(size_t *available, size_t *total)
{
    if (available)
        *available = DEVICE_MEMORY - region_device_bytes(context_current()->device);
    if (total)
        *total = DEVICE_MEMORY;
    return CUDA_SUCCESS;
}

CUresult host_allocate(void **result, size_t size, unsigned flags)
{
    if (!result || flags > ALL_ALLOCATION_FLAGS)
        return CUDA_ERROR_INVALID_VALUE;
    *result = NULL;
    if (!size)
        return CUDA_SUCCESS;
    TRY(rules_check_allocate(size));
    const struct region *region = region_new_pinned(context_current(), size, flags);
    return region ? GIVE(result, region->pinned.host) : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult host_free(void *pointer)
{
    struct region *region = region_at_host((uintptr_t)pointer);
    if (!pointer)
        return CUDA_SUCCESS;
    if (!region || region->kind != REGION_PINNED || region->pinned.host != pointer)
        return CUDA_ERROR_INVALID_VALUE;
    return end_when_idle(region);
}

static bool can_pin(const struct vma_survey *survey, unsigned flags)
{
    if (survey->hole || survey->unreadable || survey->disk_file)
        return false;
    if (survey->read_only && !(flags & CU_MEMHOSTREGISTER_READ_ONLY))
        return false;
    return survey->device == ((flags & CU_MEMHOSTREGISTER_IOMEMORY) != 0);
}

CUresult host_register(void *pointer, size_t size, unsigned flags)
{
    struct span range = {(uintptr_t)pointer, size};
    CUcontext context = context_current();
    struct vma_survey survey;

    TRY(rules_check_register(range.start, size, flags));
    if (!vma_survey(range.start, size, &survey))
        return CUDA_ERROR_OPERATING_SYSTEM;
    if (!can_pin(&survey, flags))
        return CUDA_ERROR_INVALID_VALUE;
    return region_new_registered(context, range, flags, &survey) ? CUDA_SUCCESS
                                                                 : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult host_unregister(void *pointer)
{
    struct region *region = region_at_host((uintptr_t)pointer);
    if (!pointer)
        return CUDA_ERROR_INVALID_VALUE;
    if (!region)
        return region_at_device((uintptr_t)pointer) ? CUDA_ERROR_INVALID_VALUE
                                                    : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    if (region->kind != REGION_REGISTERED || region->host.start != (uintptr_t)pointer)
        return CUDA_ERROR_INVALID_VALUE;
    return end_when_idle(region);
}
