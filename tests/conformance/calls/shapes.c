#include "shapes.h"

size_t odd_pitch(void)
{
    return range.size < BIG_PAGE ? 23 : 4099;
}

int subject_type(void)
{
    return subject->by_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
}

struct side side_in(const struct range *within, int type, struct side layout)
{
    layout.type = type;
    layout.address = type == CU_MEMORYTYPE_HOST ? client_address(within->host) : within->address;
    return layout;
}

static struct shape pack(int type, struct side layout, CUextent3D extent)
{
    struct side packed = {CU_MEMORYTYPE_DEVICE, gpu, .pitch = extent.width,
                          .height = extent.height};

    return (struct shape){side_in(&range, type, layout), packed, extent};
}

struct shape shape_line(void)
{
    size_t width = range.size - 5;

    return pack(subject_type(), (struct side){.pitch = width, .height = 1},
                (CUextent3D){width, 1, 1});
}

struct shape shape_rows(int type)
{
    size_t pitch = odd_pitch();
    size_t rows = range.size / pitch;

    return pack(type, (struct side){.x = 2, .y = 1, .pitch = pitch, .height = rows},
                (CUextent3D){pitch - 5, rows - 2, 1});
}

struct shape shape_layers(int type)
{
    size_t pitch = odd_pitch();
    size_t rows = range.size / pitch / 7;

    return pack(type, (struct side){.x = 3, .y = 1, .z = 1, .pitch = pitch, .height = rows},
                (CUextent3D){pitch - 4, rows - 2, 6});
}

static void *host_of(struct side side)
{
    return side.type == CU_MEMORYTYPE_HOST ? (void *)(uintptr_t)side.address : NULL;
}

static CUdeviceptr device_of(struct side side)
{
    return side.type == CU_MEMORYTYPE_HOST ? 0 : side.address;
}

CUDA_MEMCPY3D copy_3d(struct side to, struct side from, CUextent3D extent)
{
    return (CUDA_MEMCPY3D){
        .srcXInBytes = from.x,
        .srcY = from.y,
        .srcZ = from.z,
        .srcMemoryType = from.type,
        .srcHost = host_of(from),
        .srcDevice = device_of(from),
        .srcArray = from.array,
        .srcPitch = from.pitch,
        .srcHeight = from.height,
        .dstXInBytes = to.x,
        .dstY = to.y,
        .dstZ = to.z,
        .dstMemoryType = to.type,
        .dstHost = host_of(to),
        .dstDevice = device_of(to),
        .dstArray = to.array,
        .dstPitch = to.pitch,
        .dstHeight = to.height,
        .WidthInBytes = extent.width,
        .Height = extent.height,
        .Depth = extent.depth,
    };
}

CUDA_MEMCPY3D upload_3d(struct shape shape)
{
    return copy_3d(shape.packed, shape.strided, shape.extent);
}

CUDA_MEMCPY3D download_3d(struct shape shape)
{
    return copy_3d(shape.strided, shape.packed, shape.extent);
}

CUDA_MEMCPY2D flatten(CUDA_MEMCPY3D copy)
{
    return (CUDA_MEMCPY2D){
        copy.srcXInBytes, copy.srcY,          copy.srcMemoryType, copy.srcHost,
        copy.srcDevice,   copy.srcArray,      copy.srcPitch,      copy.dstXInBytes,
        copy.dstY,        copy.dstMemoryType, copy.dstHost,       copy.dstDevice,
        copy.dstArray,    copy.dstPitch,      copy.WidthInBytes,  copy.Height,
    };
}

size_t side_span(struct side side, CUextent3D extent)
{
    size_t last_row = (side.z + extent.depth - 1) * side.height + side.y + extent.height - 1;

    return last_row * side.pitch + side.x + extent.width;
}

CUstreamBatchMemOpParams memop(int operation, CUdeviceptr address, uint32_t value)
{
    CUstreamBatchMemOpParams made = {.pad = {0}};
    bool waits =
        operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 || operation == CU_STREAM_MEM_OP_WAIT_VALUE_64;

    made.writeValue.operation = operation;
    made.writeValue.address = address;
    made.writeValue.value64 = value;
    made.writeValue.flags = waits ? CU_STREAM_WAIT_VALUE_EQ : 0;
    return made;
}
