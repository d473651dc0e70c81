/*
 * The driver calls of ImplicitGlobalGrid.jl's halo exchange, on a periodic grid of one process.
 * Julia is not involved, and write(2) and read(2) on the host addresses stand in for MPI.
 */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    X,
    Y,
    Z,
    AXES,
    SIDES = 2,
    STEPS = 2,
};

#define WORD sizeof(uint32_t)

/* A Z face is over 4 MiB, and the others are a few pages. */
static const size_t shape[AXES] = {1100, 1000, 4};
#define CELLS (shape[X] * shape[Y] * shape[Z])

struct halo {
    uint32_t *send, *receive;
    CUstream stream;
};

static size_t face_words(int axis)
{
    return CELLS / shape[axis];
}

static uint32_t *allocate(size_t words)
{
    uint32_t *memory = calloc(words, WORD);
    if (!memory)
        abort();
    return memory;
}

static uint32_t *buffer_create(int axis)
{
    uint32_t *buffer = allocate(face_words(axis));
    EXPECT_OK(cu.MemHostRegister(buffer, face_words(axis) * WORD, CU_MEMHOSTREGISTER_DEVICEMAP));
    return buffer;
}

/* In this order, as the package does it. */
static void buffer_free_then_unregister(uint32_t *buffer)
{
    volatile uintptr_t address = (uintptr_t)buffer;
    free(buffer);
    EXPECT_OK(cu.MemHostUnregister((void *)address));
}

/* Between plane `index` of the field and a buffer that holds just that plane. */
static CUDA_MEMCPY3D plane_copy(CUdeviceptr field, int axis, size_t index, void *buffer, bool pack)
{
    size_t extent[AXES] = {shape[X], shape[Y], shape[Z]};
    const size_t stride[AXES] = {WORD, shape[X] * WORD, shape[X] * shape[Y] * WORD};
    extent[axis] = 1;
    size_t row = extent[X] * WORD;
    CUdeviceptr plane = field + index * stride[axis];
    return (CUDA_MEMCPY3D){
        .srcMemoryType = pack ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
        .srcDevice = pack ? plane : 0,
        .srcHost = pack ? NULL : buffer,
        .srcPitch = pack ? stride[Y] : row,
        .srcHeight = pack ? shape[Y] : extent[Y],
        .dstMemoryType = pack ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
        .dstDevice = pack ? 0 : plane,
        .dstHost = pack ? buffer : NULL,
        .dstPitch = pack ? row : stride[Y],
        .dstHeight = pack ? extent[Y] : shape[Y],
        .WidthInBytes = row,
        .Height = extent[Y],
        .Depth = extent[Z],
    };
}

/* One side of Z moves by a kernel on the device pointer, and the rest by 3D copies. */
static void move_plane(CUdeviceptr field, int axis, int side, const struct halo *halo, bool pack)
{
    size_t depth = pack ? 1 : 0;
    size_t index = side == 0 ? depth : shape[axis] - 1 - depth;
    uint32_t *buffer = pack ? halo->send : halo->receive;
    if (axis == Z && side == 0) {
        CUdeviceptr plane = field + index * face_words(Z) * WORD;
        CUdeviceptr mapped = fixture_device_pointer(buffer);
        EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, halo->stream, pack ? mapped : plane,
                                pack ? plane : mapped, face_words(Z), 0));
    } else {
        CUDA_MEMCPY3D copy = plane_copy(field, axis, index, buffer, pack);
        EXPECT_OK(cu.Memcpy3DAsync(&copy, halo->stream));
    }
}

static void transmit(uint32_t *receive, const uint32_t *send, size_t size)
{
    FILE *wire = tmpfile();
    if (!wire)
        abort();
    EXPECT_EQ(write(fileno(wire), send, size), size);
    EXPECT_EQ(pread(fileno(wire), receive, size, 0), size);
    EXPECT_OK(fclose(wire));
}

/* One side's message is on its way while the other side's stream may still be working. */
static void exchange(CUdeviceptr field, int axis, const struct halo halos[SIDES])
{
    for (int side = 0; side < SIDES; side++)
        move_plane(field, axis, side, &halos[side], true);
    for (int side = 0; side < SIDES; side++) {
        const struct halo *opposite = &halos[1 - side];
        EXPECT_OK(cu.StreamSynchronize(halos[side].stream));
        transmit(opposite->receive, halos[side].send, face_words(axis) * WORD);
        move_plane(field, axis, 1 - side, opposite, false);
    }
    for (int side = 0; side < SIDES; side++)
        EXPECT_OK(cu.StreamSynchronize(halos[side].stream));
}

/* The inner cell whose value a cell holds after the exchange. */
static size_t origin(int axis, size_t index)
{
    if (index == 0)
        return shape[axis] - 2;
    return index == shape[axis] - 1 ? 1 : index;
}

static void expect_periodic(const uint32_t *cell, uint32_t first)
{
    for (size_t z = 0; z < shape[Z]; z++) {
        for (size_t y = 0; y < shape[Y]; y++) {
            size_t row = (origin(Z, z) * shape[Y] + origin(Y, y)) * shape[X];
            for (size_t x = 0; x < shape[X]; x++, cell++)
                if (*cell != first + row + origin(X, x))
                    FAIL("cell (%zu, %zu, %zu) holds %u", x, y, z, *cell);
        }
    }
}

TEST(halo_exchange)
{
    const struct kernels *kernels = fixture_kernels();
    CUdeviceptr field = fixture_device_memory(CELLS * WORD);
    uint32_t *result = allocate(CELLS);
    test_defer(free, result);
    struct halo halos[AXES][SIDES];
    for (int axis = 0; axis < AXES; axis++)
        for (int side = 0; side < SIDES; side++)
            halos[axis][side] =
                (struct halo){buffer_create(axis), buffer_create(axis), fixture_stream()};

    for (uint32_t step = 1; step <= STEPS; step++) {
        uint32_t first = step << 24;
        EXPECT_OK(kernel_launch(kernels->fill_u32, NULL, field, CELLS, first, 1));
        EXPECT_OK(cu.CtxSynchronize());
        for (int axis = 0; axis < AXES; axis++)
            exchange(field, axis, halos[axis]);
        EXPECT_OK(cu.MemcpyDtoH(result, field, CELLS * WORD));
        expect_periodic(result, first);
    }

    for (int axis = 0; axis < AXES; axis++) {
        for (int side = 0; side < SIDES; side++) {
            buffer_free_then_unregister(halos[axis][side].send);
            buffer_free_then_unregister(halos[axis][side].receive);
        }
    }
}
