/* A range that one context registered, used from another and from another device. */
#include "scene.h"

#include <string.h>

static void check_from_another_context(struct scene *scene, CUdevice device)
{
    struct buffer *buffer = &scene->registered[0];
    CUcontext other, current;
    CUdeviceptr memory;
    EXPECT_OK(cu.CtxCreate(&other, 0, device));
    EXPECT_OK(cu.MemAlloc(&memory, buffer->size));

    expect_round_trip(buffer->host, buffer->size);
    buffer_scramble(scene, buffer, 0, buffer->size);
    CUdeviceptr address = scene_address(scene, buffer);
    EXPECT_OK(cu.MemcpyPeer(memory, other, address, scene->context, buffer->size));
    EXPECT_OK(cu.MemcpyDtoH(scene->registered[1].host, memory, buffer->size));
    memcpy(scene->registered[1].model, buffer->model, buffer->size);
    buffer_expect(&scene->registered[1]);

    /* Whatever this allocates must belong to the range's context, which outlives this one. */
    CUdeviceptr mapped = fixture_device_pointer(buffer->host);
    EXPECT_OK(cu.MemsetD8(mapped, 7, buffer->size));
    EXPECT_OK(cu.CtxSynchronize());
    memset(buffer->model, 7, buffer->size);
    buffer_expect(buffer);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, mapped), 0);
    EXPECT_OK(cu.CtxGetCurrent(&current));
    EXPECT(current == other);
    EXPECT_OK(cu.CtxDestroy(other));

    fixture_context();
    EXPECT_EQ(fixture_device_pointer(buffer->host), mapped);
    expect_kernel_reaches(buffer->host, buffer->size);
    buffer_scramble(scene, buffer, 0, buffer->size);
}

SCENE_TEST(contexts_share_a_range)
{
    check_from_another_context(scene, 0);
}

static void require_two_devices(void)
{
    int devices = 0;
    fixture_driver();
    EXPECT_OK(cu.DeviceGetCount(&devices));
    if (devices < 2)
        test_skip("needs two devices");
}

SCENE_TEST(contexts_on_two_devices_share_a_range)
{
    require_two_devices();
    check_from_another_context(scene, 1);
}

TEST(contexts_own_what_they_register)
{
    size_t size = 4 * MIB + 100;
    uint8_t *bytes = pages_map(size);
    CUcontext owner;
    require_two_devices();
    EXPECT_OK(cu.CtxCreate(&owner, 0, 1));
    EXPECT_OK(cu.MemHostRegister(bytes, size, CU_MEMHOSTREGISTER_PORTABLE));

    fixture_context();
    CUdeviceptr last = client_address(bytes + size - 1);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_CONTEXT, last), owner);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, last), 1);
    EXPECT_TAKEN(cu.MemHostRegister(bytes, size, 0));
    expect_kernel_reaches(bytes, size);
    EXPECT_OK(cu.CtxDestroy(owner));
    EXPECT_UNKNOWN(cu.MemHostUnregister(bytes));
}

/* The current context only passes the call on: the copy belongs to the stream's. */
TEST(contexts_may_end_while_a_copy_in_another_is_queued)
{
    size_t size = 64 * KIB;
    uint8_t *bytes = pages_map(size), *seen = pages_map(size);
    CUcontext passing;
    const struct kernels *kernels = fixture_kernels();
    CUstream stream = fixture_stream();
    CUdeviceptr memory = fixture_device_memory(size);
    pattern_fill(bytes, size, 1);
    fixture_register(bytes, size, 0);

    EXPECT_OK(cu.CtxCreate(&passing, 0, 0));
    EXPECT_OK(cu.CtxPopCurrent(&passing));
    EXPECT_OK(kernel_launch(kernels->count_u32, stream, memory, 1, 2, 100000000));
    EXPECT_OK(cu.CtxPushCurrent(passing));
    EXPECT_OK(cu.MemcpyHtoDAsync(memory, bytes, size, stream));
    EXPECT_OK(cu.CtxDestroy(passing));

    fixture_context();
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_OK(cu.MemcpyDtoH(seen, memory, size));
    EXPECT_PATTERN(seen, size, 1);
}
