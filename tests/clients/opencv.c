/*
 * The driver calls behind OpenCV's registerPageLocked, GpuMat::upload and GpuMat::download, on a
 * 4K colour frame. OpenCV is not involved. No page is a whole number of rows, so rows cross seams.
 */
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

#define ROW ((size_t)3840 * 3)
#define ROWS ((size_t)2160)
#define FRAME (ROW * ROWS)
#define MAT_ALIGNMENT 64

struct gpu_mat {
    CUdeviceptr data;
    size_t pitch;
};

struct region {
    size_t x, y, width, height;
};

static const struct region whole = {0, 0, ROW, ROWS};

static uint8_t *page_locked_mat(void)
{
    uint8_t *mat = aligned_alloc(MAT_ALIGNMENT, FRAME);
    if (!mat)
        abort();
    test_defer(free, mat);
    EXPECT_OK(cu.MemHostRegister(mat, FRAME, CU_MEMHOSTREGISTER_PORTABLE));
    return mat;
}

static CUDA_MEMCPY2D upload(struct gpu_mat to, const uint8_t *from)
{
    return (CUDA_MEMCPY2D){
        .srcMemoryType = CU_MEMORYTYPE_HOST,
        .srcHost = from,
        .srcPitch = ROW,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstDevice = to.data,
        .dstPitch = to.pitch,
        .WidthInBytes = ROW,
        .Height = ROWS,
    };
}

/* A region of interest is a pointer into its frame, with the frame's pitch. */
static CUDA_MEMCPY2D download(void *to, struct gpu_mat from, struct region region)
{
    return (CUDA_MEMCPY2D){
        .srcMemoryType = CU_MEMORYTYPE_DEVICE,
        .srcDevice = from.data + region.y * from.pitch + region.x,
        .srcPitch = from.pitch,
        .dstMemoryType = CU_MEMORYTYPE_HOST,
        .dstHost = (uint8_t *)to + region.y * ROW + region.x,
        .dstPitch = ROW,
        .WidthInBytes = region.width,
        .Height = region.height,
    };
}

static void expect_only_region(const uint8_t *output, const uint8_t *input, struct region region)
{
    for (size_t y = 0; y < ROWS; y++) {
        uint8_t wanted[ROW] = {0};
        if (y >= region.y && y < region.y + region.height)
            memcpy(wanted + region.x, input + y * ROW + region.x, region.width);
        test_note("row %zu", y);
        EXPECT_BYTES(output + y * ROW, wanted, ROW);
    }
}

/* A frame with a stream makes asynchronous copies, and one without makes blocking ones. */
static void round_trip(CUDA_MEMCPY2D up, CUDA_MEMCPY2D down, CUstream stream)
{
    EXPECT_OK(stream ? cu.Memcpy2DAsync(&up, stream) : cu.Memcpy2DUnaligned(&up));
    EXPECT_OK(stream ? cu.Memcpy2DAsync(&down, stream) : cu.Memcpy2DUnaligned(&down));
    if (stream)
        EXPECT_OK(cu.StreamSynchronize(stream));
}

TEST(frames_refilled_between_2d_copies)
{
    fixture_context();
    uint8_t *input = page_locked_mat();
    uint8_t *output = page_locked_mat();
    CUstream stream = fixture_stream();
    struct gpu_mat gpu;
    EXPECT_OK(cu.MemAllocPitch(&gpu.data, &gpu.pitch, ROW, ROWS, 4));

    for (uint32_t frame = 1; frame <= 2; frame++) {
        pattern_fill(input, FRAME, frame);
        round_trip(upload(gpu, input), download(output, gpu, whole), frame == 1 ? NULL : stream);
        EXPECT_BYTES(output, input, FRAME);
    }

    const struct region region = {303, 57, 9003, 2001};
    pattern_fill(input, FRAME, 3);
    memset(output, 0, FRAME);
    round_trip(upload(gpu, input), download(output, gpu, region), stream);
    expect_only_region(output, input, region);

    /* The output is freed while still registered, since Mat's destructor does not unregister. */
    EXPECT_OK(cu.MemHostUnregister(input));
    EXPECT_PATTERN(input, FRAME, 3);
    EXPECT_OK(cu.MemFree(gpu.data));
}
