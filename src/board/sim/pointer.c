#include <string.h>

#include "board/sim/context.h"
#include "board/sim/memory.h"
#include "board/sim/region.h"

enum {
    NO_DEVICE = -2
};

/* The size of each attribute's value; 0 where this driver has no answer. */
static const unsigned char value_sizes[] = {
    [CU_POINTER_ATTRIBUTE_CONTEXT] = 8,
    [CU_POINTER_ATTRIBUTE_MEMORY_TYPE] = 4,
    [CU_POINTER_ATTRIBUTE_DEVICE_POINTER] = 8,
    [CU_POINTER_ATTRIBUTE_HOST_POINTER] = 8,
    [CU_POINTER_ATTRIBUTE_SYNC_MEMOPS] = 4,
    [CU_POINTER_ATTRIBUTE_BUFFER_ID] = 8,
    [CU_POINTER_ATTRIBUTE_IS_MANAGED] = 4,
    [CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL] = 4,
    [CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE] = 4,
    [CU_POINTER_ATTRIBUTE_RANGE_START_ADDR] = 8,
    [CU_POINTER_ATTRIBUTE_RANGE_SIZE] = 8,
    [CU_POINTER_ATTRIBUTE_MAPPED] = 4,
    [CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES] = 8,
    [CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE] = 4,
    [CU_POINTER_ATTRIBUTE_ACCESS_FLAGS] = 4,
    [CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE] = 8,
    [CU_POINTER_ATTRIBUTE_MAPPING_SIZE] = 8,
    [CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR] = 8,
    [CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID] = 8,
    [CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE] = 4,
};

CUresult pointer_get_device(CUdeviceptr *result, void *pointer, unsigned flags)
{
    const struct region *region = region_at_host((uintptr_t)pointer);
    if (!region || flags)
        return CUDA_ERROR_INVALID_VALUE;
    return GIVE(result, region->device.start + ((uintptr_t)pointer - region->host.start));
}

CUresult pointer_get_flags(unsigned *flags, void *pointer)
{
    const struct region *region = region_at_host((uintptr_t)pointer);
    if (!region)
        return CUDA_ERROR_INVALID_VALUE;
    unsigned reported = region->kind == REGION_PINNED ? ~0U : CU_MEMHOSTREGISTER_PORTABLE;
    return GIVE(flags, (region->flags & reported) | CU_MEMHOSTALLOC_DEVICEMAP);
}

CUresult pointer_get_range(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    size_t offset;
    if (!base && !size)
        return CUDA_SUCCESS;
    TRY(context_check(context_current()));
    const struct region *region = region_at(address, &offset);
    if (!region)
        return CUDA_ERROR_NOT_FOUND;
    if (base)
        *base = address - offset;
    if (size)
        *size = region->device.size;
    return CUDA_SUCCESS;
}

/* `start` is the region's first address, on the host or on the device. */
static struct span mapping_of(const struct region *region, uintptr_t start)
{
    uintptr_t first_page = round_down(start, page_size());
    if (region->kind == REGION_PINNED && start == region->host.start)
        return pinned_mapping(&region->pinned);
    return (struct span){first_page,
                         round_up(start + region->device.size, page_size()) - first_page};
}

static uint64_t attribute_value(const struct region *region, int attribute, uintptr_t address,
                                size_t offset)
{
    uintptr_t start = address - offset;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return (uintptr_t)region->object.context;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return region->kind == REGION_DEVICE ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return region->device.start + offset;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return region->kind == REGION_DEVICE ? 0 : region->host.start + offset;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        return region->sync_memops;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        return region->id;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return (uint64_t)region->object.context->device;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return start;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return region->device.size;
    case CU_POINTER_ATTRIBUTE_MAPPED:
        return 1;
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        return region_read_only(region) ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ
                                        : CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        return mapping_of(region, start).size;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        return mapping_of(region, start).start;
    default:
        return 0;
    }
}

/* Both architectures are little-endian, so the first bytes are the narrower value. */
static CUresult give_value(void *data, int attribute, uint64_t value)
{
    if (!data || (size_t)attribute >= COUNT_OF(value_sizes) || !value_sizes[attribute])
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(data, &value, value_sizes[attribute]);
    return CUDA_SUCCESS;
}

CUresult pointer_get_attribute(void *data, int attribute, CUdeviceptr address)
{
    size_t offset;
    const struct region *region = region_at(address, &offset);
    if (!region || (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && !region->host.size))
        return CUDA_ERROR_INVALID_VALUE;
    return give_value(data, attribute, attribute_value(region, attribute, address, offset));
}

static uint64_t unknown_value(int attribute, uintptr_t address)
{
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        return (uint64_t)NO_DEVICE;
    return attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER ? address : 0;
}

CUresult pointer_get_attributes(unsigned count, const int *attributes, void **data,
                                CUdeviceptr address)
{
    size_t offset;
    const struct region *region = region_at(address, &offset);
    if (!count || !attributes || !data)
        return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < count; i++) {
        if (region)
            TRY(give_value(data[i], attributes[i],
                           attribute_value(region, attributes[i], address, offset)));
        else if (attributes[i] != CU_POINTER_ATTRIBUTE_RANGE_START_ADDR &&
                 attributes[i] != CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            TRY(give_value(data[i], attributes[i], unknown_value(attributes[i], address)));
    }
    return CUDA_SUCCESS;
}

CUresult pointer_set_attribute(const void *value, int attribute, CUdeviceptr address)
{
    size_t offset;
    struct region *region = region_at(address, &offset);
    if (!region || !value || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return CUDA_ERROR_INVALID_VALUE;
    region->sync_memops = *(const unsigned char *)value != 0;
    return CUDA_SUCCESS;
}
