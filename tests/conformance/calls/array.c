/* Copies to and from arrays. Their elements have 8 bytes, and seams fall inside them. */
#include "families.h"
#include "shapes.h"

enum {
    ELEMENT = 8,
    LONGEST_LINE = 8192 * ELEMENT
};

static CUarray array;
static CUextent3D whole;

/* A height or depth of 0 leaves that dimension out. */
static void array_open(size_t width_in_bytes, size_t height, size_t depth)
{
    CUDA_ARRAY3D_DESCRIPTOR layout = {width_in_bytes / ELEMENT,    height, depth,
                                      CU_AD_FORMAT_UNSIGNED_INT16, 4,      0};

    NEED(cu.Array3DCreate(&array, &layout));
    whole = (CUextent3D){layout.Width * ELEMENT, height ? height : 1, depth ? depth : 1};
}

static struct side array_side(void)
{
    return (struct side){CU_MEMORYTYPE_ARRAY, .array = array};
}

static void exchange_with_gpu(bool load)
{
    struct side packed = {CU_MEMORYTYPE_DEVICE, gpu, .pitch = whole.width, .height = whole.height};
    CUDA_MEMCPY3D copy =
        load ? copy_3d(array_side(), packed, whole) : copy_3d(packed, array_side(), whole);

    NEED(cu.Memcpy3D(&copy));
    NEED(cu.CtxSynchronize());
}

static CUresult store_array(CUresult result)
{
    NEED(cu.CtxSynchronize());
    exchange_with_gpu(false);
    return result;
}

/* The array gets the device buffer's contents before the call, and gives them back after it. */
#define WITH_ARRAY(name, call) BLOCKING(name, (exchange_with_gpu(true), store_array(call)))

static void lines(void)
{
    array_open(range.size < LONGEST_LINE ? range.size : LONGEST_LINE, 0, 0);
    size_t size = whole.width - 2 * ELEMENT;
    /* In a large range this straddles the seam that pieces of just under 4 MiB leave. */
    size_t start = range.size == LARGE ? 4 * 1024 * 1024 - size / 2 : 0;
    unsigned char *host = range.host + start;
    CUdeviceptr address = range.address + start + range_lead();

    WITH_ARRAY("HtoA", cu.MemcpyHtoA(array, ELEMENT, host, size));
    WITH_ARRAY("AtoH", cu.MemcpyAtoH(host, array, ELEMENT, size));
    WITH_ARRAY("HtoAAsync", cu.MemcpyHtoAAsync(array, 0, host, size, stream));
    WITH_ARRAY("AtoHAsync", cu.MemcpyAtoHAsync(host, array, 0, size, stream));
    WITH_ARRAY("DtoA", cu.MemcpyDtoA(array, ELEMENT, address, size));
    WITH_ARRAY("AtoD", cu.MemcpyAtoD(address, array, ELEMENT, size));
    WITH_ARRAY("AtoH past the array", cu.MemcpyAtoH(host, array, 3 * ELEMENT, size));
    answer_code("HtoA past the range",
                cu.MemcpyHtoA(array, 0, range.host + range.size - ELEMENT, 2 * ELEMENT));
    WITH_ARRAY("HtoA of parts of elements", cu.MemcpyHtoA(array, 3, host, size + 2));
    NEED(cu.ArrayDestroy(array));
}

static void rows(void)
{
    struct shape shape = shape_rows(subject_type());

    array_open(shape.extent.width, shape.extent.height, 0);
    shape.packed = array_side();
    shape.packed.y = 1;
    shape.extent = (CUextent3D){whole.width, whole.height - 1, 1};
    CUDA_MEMCPY2D up = flatten(upload_3d(shape));
    CUDA_MEMCPY2D down = flatten(download_3d(shape));

    WITH_ARRAY("2D up", cu.Memcpy2DUnaligned(&up));
    WITH_ARRAY("2DAsync down", cu.Memcpy2DAsync(&down, stream));
    down.srcY++;
    WITH_ARRAY("2D past the array", cu.Memcpy2DUnaligned(&down));
    NEED(cu.ArrayDestroy(array));
}

static void layers(void)
{
    struct shape shape = shape_layers(subject_type());

    array_open(shape.extent.width, shape.extent.height, shape.extent.depth);
    shape.packed = array_side();
    shape.packed.x = ELEMENT;
    shape.packed.z = 1;
    shape.extent = (CUextent3D){whole.width - ELEMENT, whole.height, whole.depth - 1};
    CUDA_MEMCPY3D up = upload_3d(shape);
    CUDA_MEMCPY3D down = download_3d(shape);

    WITH_ARRAY("3DAsync up", cu.Memcpy3DAsync(&up, stream));
    WITH_ARRAY("3D down", cu.Memcpy3D(&down));

    /* A batch counts in elements here. */
    size_t row_length = odd_pitch() / ELEMENT;
    CUDA_MEMCPY3D_BATCH_OP batch = {
        .src = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr = {.ptr = range.address + range_lead(),
                                                           .rowLength = row_length,
                                                           .layerHeight = whole.height + 1}},
        .dst = {CU_MEMCPY_OPERAND_TYPE_ARRAY, .op.array = {array, {1, 0, 0}}},
        .extent = {whole.width / ELEMENT - 1, whole.height, whole.depth},
        .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
    };
    WITH_ARRAY("3D batch up", cu.Memcpy3DBatchAsync(1, &batch, 0, stream));
    NEED(cu.ArrayDestroy(array));
}

static void all_arrays(void)
{
    lines();
    rows();
    layers();
}

void array_calls(void)
{
    for_each_subject(all_arrays);
}
