/* 2D and 3D copies. */
#include "families.h"
#include "shapes.h"

static CUresult copy_2d(CUDA_MEMCPY3D copy)
{
    CUDA_MEMCPY2D rows = flatten(copy);

    return cu.Memcpy2DUnaligned(&rows);
}

static CUresult copy_layers(CUDA_MEMCPY3D copy)
{
    return cu.Memcpy3D(&copy);
}

/* Moves the shape so that its last row ends `excess` bytes after the range. */
static struct shape at_end(struct shape shape, size_t excess)
{
    shape.strided.address += range.size - side_span(shape.strided, shape.extent) + excess;
    return shape;
}

static void good_rows(void)
{
    struct shape shape = shape_rows(subject_type());
    CUDA_MEMCPY2D up = flatten(upload_3d(shape));
    CUDA_MEMCPY2D down = flatten(download_3d(shape));

    SETTLED("2D up", cu.Memcpy2D(&up));
    QUEUED("2DAsync down", cu.Memcpy2DAsync(&down, stream));
    SETTLED("per-thread 2DAsync up", cu_per_thread.Memcpy2DAsync(&up, NULL));
    BLOCKING("2D down, HOST", copy_2d(download_3d(shape_rows(CU_MEMORYTYPE_HOST))));
    SETTLED("2D down, UNIFIED", copy_2d(download_3d(shape_rows(CU_MEMORYTYPE_UNIFIED))));
    SETTLED("2D to the last byte", copy_2d(download_3d(at_end(shape, 0))));

    shape.extent.width = shape.packed.pitch = 1;
    SETTLED("2D column", copy_2d(download_3d(shape)));
    shape.strided.x = shape.strided.y = 0;
    shape.strided.pitch = range.size / 2;
    shape.extent = (CUextent3D){range.size / 2 - 3, 2, 1};
    shape.packed.pitch = shape.extent.width;
    SETTLED("2D long rows", copy_2d(upload_3d(shape)));
}

static void bad_rows(void)
{
    struct shape shape = shape_rows(subject_type());
    CUDA_MEMCPY3D copy = download_3d(shape);

    SETTLED("2D past the last byte", copy_2d(download_3d(at_end(shape, 1))));
    copy.dstPitch = copy.WidthInBytes - 1;
    SETTLED("2D pitch under the width", copy_2d(copy));
    copy = download_3d(shape);
    copy.dstXInBytes = 6;
    SETTLED("2D rows past their pitch", copy_2d(copy));
    copy = download_3d(shape);
    copy.srcDevice = gpu + LARGE + MARGIN - copy.WidthInBytes * copy.Height + 1;
    SETTLED("2D past the device buffer", copy_2d(copy));
    copy = download_3d(shape);
    copy.Height = 0;
    answer_code("2D no rows", copy_2d(copy));
    copy = download_3d(shape);
    copy.srcMemoryType = 9;
    answer_code("2D unknown memory type", copy_2d(copy));
    copy = download_3d(shape_line());
    copy.dstPitch = copy.srcPitch = 0;
    SETTLED("2D one row, no pitch", copy_2d(copy));
    copy.dstPitch = 1;
    answer_code("2D one row, pitch under the width", copy_2d(copy));
    copy = download_3d(shape);
    copy.dstPitch = 0;
    SETTLED("2D no pitch", copy_2d(copy));
}

static void good_layers(void)
{
    struct shape shape = shape_layers(subject_type());
    CUDA_MEMCPY3D up = upload_3d(shape);
    CUDA_MEMCPY3D down = download_3d(shape);

    SETTLED("3D up", cu.Memcpy3D(&up));
    QUEUED("3DAsync down", cu.Memcpy3DAsync(&down, stream));
    SETTLED("3D up, UNIFIED", copy_layers(upload_3d(shape_layers(CU_MEMORYTYPE_UNIFIED))));
    SETTLED("3D to the last byte", copy_layers(download_3d(at_end(shape, 0))));
    up.srcContext = up.dstContext = down.srcContext = down.dstContext = context;
    SETTLED("3DPeer down", cu.Memcpy3DPeer(&down));
    QUEUED("3DPeerAsync up", cu.Memcpy3DPeerAsync(&up, stream));
}

static void bad_layers(void)
{
    struct shape shape = shape_layers(subject_type());
    CUDA_MEMCPY3D copy = download_3d(shape);

    SETTLED("3D past the last byte", copy_layers(download_3d(at_end(shape, 1))));
    copy.dstHeight = copy.Height - 1;
    SETTLED("3D layers lower than the copy", copy_layers(copy));
    copy = download_3d(shape);
    copy.Depth = 0;
    answer_code("3D no layers", copy_layers(copy));
    copy = download_3d(shape_rows(subject_type()));
    copy.dstHeight = copy.srcHeight = 0;
    SETTLED("3D one layer, no height", copy_layers(copy));
    copy = download_3d(shape);
    copy.dstHeight = copy.dstPitch = 0;
    SETTLED("3D no pitch and no height", copy_layers(copy));
}

static void both_ends(void)
{
    range_open(&other);
    struct shape rows = shape_rows(subject_type());
    struct shape layers = shape_layers(subject_type());
    CUDA_MEMCPY3D copy =
        copy_3d(layers.strided, side_in(&other, subject_type(), layers.packed), layers.extent);

    SETTLED("2D to another", copy_2d(copy_3d(side_in(&other, subject_type(), rows.packed),
                                             rows.strided, rows.extent)));
    QUEUED("3DAsync from another", cu.Memcpy3DAsync(&copy, stream));
    range_close(&other);
}

static void all_shapes(void)
{
    good_rows();
    bad_rows();
    good_layers();
    bad_layers();
    both_ends();
}

void strided_calls(void)
{
    for_each_subject(all_shapes);
}
