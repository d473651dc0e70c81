#include "board/sim/array.h"

#include "board/sim/context.h"
#include "board/sim/queue.h"
#include "board/sim/region.h"

enum {
    MAX_EXTENT = 1 << 17
};

static size_t channel_bytes(int format)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    default:
        return 0;
    }
}

static void array_finish(void *self)
{
    struct region *region = ((CUarray)self)->region;
    if (region) {
        object_destroy(region);
        object_release(region);
    }
}

static bool is_valid(const CUDA_ARRAY3D_DESCRIPTOR *descriptor)
{
    unsigned channels = descriptor->NumChannels;
    return channel_bytes(descriptor->Format) && (channels == 1 || channels == 2 || channels == 4) &&
           descriptor->Width &&
           larger(descriptor->Width, larger(descriptor->Height, descriptor->Depth)) <= MAX_EXTENT;
}

CUresult array_create(CUarray *result, const CUDA_ARRAY3D_DESCRIPTOR *descriptor)
{
    if (!result || !descriptor || !is_valid(descriptor))
        return CUDA_ERROR_INVALID_VALUE;
    CUarray array = object_new(OBJECT_ARRAY, sizeof *array, context_current(), array_finish);
    if (!array)
        return CUDA_ERROR_OUT_OF_MEMORY;
    array->descriptor = *descriptor;
    array->element = channel_bytes(descriptor->Format) * descriptor->NumChannels;
    array->row_bytes = descriptor->Width * array->element;
    array->height = larger(descriptor->Height, 1);
    array->depth = larger(descriptor->Depth, 1);
    array->region =
        region_new_device(context_current(), array->row_bytes * array->height * array->depth);
    if (!array->region) {
        object_destroy(array);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    object_retain(array->region);
    return GIVE(result, array);
}

CUresult array_create_2d(CUarray *result, const struct array_descriptor_2d *descriptor)
{
    if (!descriptor)
        return CUDA_ERROR_INVALID_VALUE;
    return array_create(result,
                        &(CUDA_ARRAY3D_DESCRIPTOR){descriptor->width, descriptor->height, 0,
                                                   descriptor->format, descriptor->channels, 0});
}

CUresult array_describe(CUDA_ARRAY3D_DESCRIPTOR *descriptor, CUarray array)
{
    return object_find(array, OBJECT_ARRAY) ? GIVE(descriptor, array->descriptor)
                                            : CUDA_ERROR_INVALID_HANDLE;
}

CUresult array_describe_2d(struct array_descriptor_2d *descriptor, CUarray array)
{
    CUDA_ARRAY3D_DESCRIPTOR full;
    TRY(array_describe(&full, array));
    struct array_descriptor_2d flat = {full.Width, full.Height, full.Format, full.NumChannels};
    return full.Depth ? CUDA_ERROR_INVALID_VALUE : GIVE(descriptor, flat);
}

CUresult array_destroy(CUarray array)
{
    queue_drain(NULL);
    return object_destroy_handle(array, OBJECT_ARRAY, CUDA_ERROR_INVALID_HANDLE);
}
