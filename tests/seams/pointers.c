/* Pointer queries see one range, of exactly the registered bytes, by either address. */
#include "scene.h"

#define ATTRIBUTE(name, pointer) fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_##name, pointer)

enum {
    PLACES = 9,
    LAST_ATTRIBUTE = CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE,
};

/* From the first byte to the last. */
static size_t place(const struct buffer *buffer, size_t which)
{
    return (buffer->size - 1) * which / (PLACES - 1);
}

SCENE_TEST(pointers_describe_the_whole_range)
{
    const struct buffer *buffer = &scene->registered[0];
    for (size_t i = 0; i < PLACES; i++) {
        CUdeviceptr base = scene_address(scene, buffer), pointer = base + place(buffer, i);
        test_note("%#llx, in a range at %p", pointer, buffer->host);
        EXPECT_EQ(ATTRIBUTE(CONTEXT, pointer), scene->context);
        EXPECT_EQ(ATTRIBUTE(MEMORY_TYPE, pointer), CU_MEMORYTYPE_HOST);
        EXPECT_EQ(ATTRIBUTE(HOST_POINTER, pointer), buffer->host + place(buffer, i));
        EXPECT_EQ(ATTRIBUTE(IS_MANAGED, pointer), 0);
        EXPECT_EQ(ATTRIBUTE(DEVICE_ORDINAL, pointer), 0);
        EXPECT_EQ(ATTRIBUTE(IS_LEGACY_CUDA_IPC_CAPABLE, pointer), 0);
        EXPECT_EQ(ATTRIBUTE(RANGE_START_ADDR, pointer), base);
        EXPECT_EQ(ATTRIBUTE(RANGE_SIZE, pointer), buffer->size);
        EXPECT_EQ(ATTRIBUTE(MAPPED, pointer), 1);
    }
}

SCENE_TEST(pointers_translate_in_both_directions)
{
    const struct buffer *buffer = &scene->registered[0];
    CUdeviceptr last = ATTRIBUTE(DEVICE_POINTER, client_address(buffer->host + buffer->size - 1));
    CUdeviceptr device = last + 1 - buffer->size, base = 0;
    for (size_t i = 0; i < PLACES; i++) {
        size_t offset = place(buffer, i), size = 0;
        unsigned flags = 0;
        EXPECT_EQ(fixture_device_pointer(buffer->host + offset), device + offset);
        EXPECT_EQ(ATTRIBUTE(DEVICE_POINTER, device + offset), device + offset);
        EXPECT_EQ(ATTRIBUTE(HOST_POINTER, device + offset), buffer->host + offset);
        EXPECT_OK(cu.MemGetAddressRange(&base, &size, device + offset));
        EXPECT_EQ(base, device);
        EXPECT_EQ(size, buffer->size);
        /* CUDA.jl 3.4 to 3.7.0 passes the device address here. */
        EXPECT_EQ(fixture_device_pointer((void *)(uintptr_t)(device + offset)), device + offset);
        EXPECT_OK(cu.MemHostGetFlags(&flags, buffer->host + offset));
        EXPECT_EQ(flags, CU_MEMHOSTREGISTER_DEVICEMAP);
    }
    int type = 0;
    EXPECT_INVALID(cu.PointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, device - 1));
    EXPECT_INVALID(cu.PointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, last + 1));
}

SCENE_TEST(pointers_answer_alike_across_the_range)
{
    const struct buffer *buffer = &scene->registered[0];
    CUdeviceptr base = scene_address(scene, buffer);
    for (int attribute = CU_POINTER_ATTRIBUTE_SYNC_MEMOPS; attribute <= LAST_ATTRIBUTE + 50;
         attribute += attribute < LAST_ATTRIBUTE ? 1 : 50) {
        uint64_t first = 0;
        CUresult first_result = cu.PointerGetAttribute(&first, attribute, base);
        test_note("attribute %d", attribute);
        EXPECT(attribute <= LAST_ATTRIBUTE || first_result != CUDA_SUCCESS);
        for (size_t i = 1; i < PLACES; i++) {
            uint64_t value = 0;
            EXPECT_EQ(cu.PointerGetAttribute(&value, attribute, base + place(buffer, i)),
                      first_result);
            EXPECT_EQ(value, first);
        }
    }
}

SCENE_TEST(pointers_lie_inside_their_mapping)
{
    const struct buffer *buffer = &scene->registered[0];
    CUdeviceptr base = scene_address(scene, buffer), mapping = 0;
    if (cu.PointerGetAttribute(&mapping, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, base) != 0)
        test_skip("the driver lacks the attribute");
    EXPECT_LE(mapping, base);
    EXPECT_GE(mapping + ATTRIBUTE(MAPPING_SIZE, base), base + buffer->size);
}

SCENE_TEST(pointers_write_no_more_than_an_attributes_size)
{
    static const int narrow[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                 CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_MAPPED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    CUdeviceptr pointer = scene_address(scene, &scene->registered[0]);
    for (size_t i = 0; i < COUNT_OF(narrow); i++) {
        uint32_t value[2] = {0, 0xfeedface};
        EXPECT_OK(cu.PointerGetAttribute(value, narrow[i], pointer));
        EXPECT_EQ(value[1], 0xfeedface);
    }
    EXPECT_INVALID(cu.PointerGetAttribute(NULL, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, pointer));
}

static uint64_t plural(int attribute, CUdeviceptr pointer)
{
    uint64_t type = 0, value = 0;
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, attribute};
    void *values[] = {&type, &value};
    EXPECT_OK(cu.PointerGetAttributes(2, attributes, values, pointer));
    return value;
}

SCENE_TEST(pointers_agree_in_both_queries)
{
    const struct buffer *buffer = &scene->registered[0];
    CUdeviceptr pointer = scene_address(scene, buffer) + buffer->size - 1;
    for (int attribute = 1; attribute <= CU_POINTER_ATTRIBUTE_MAPPED; attribute++) {
        if (attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS)
            continue;
        test_note("attribute %d", attribute);
        uint64_t single = fixture_pointer_attribute(attribute, pointer);
        EXPECT_EQ(plural(attribute, pointer), single);
    }
    EXPECT_EQ(plural(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, pointer + 1), 0);
    EXPECT_EQ(plural(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, pointer + 1), 0);
}

/* Every is_pinned() makes this query. It may give no device pointer, but never a wrong one. */
SCENE_TEST(pointers_plural_query_pins_nothing)
{
    uint8_t *last = scene->registered[0].host + scene->registered[0].size - 1;
    long long pinned = sim_count("pinned_bytes"), allocations = sim_count("cuMemHostAlloc");
    CUdeviceptr early = plural(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, client_address(last));
    EXPECT_EQ(plural(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, client_address(last)), CU_MEMORYTYPE_HOST);
    EXPECT_EQ(sim_count("pinned_bytes"), pinned);
    EXPECT_EQ(sim_count("cuMemHostAlloc"), allocations);
    CUdeviceptr device = fixture_device_pointer(last);
    EXPECT(early == client_address(last) || early == device);
}

static void expect_distinct(uint8_t *first, size_t size, uint8_t *second)
{
    CUdeviceptr one = client_address(first), other = client_address(second);
    unsigned on = 1;
    uint64_t id = ATTRIBUTE(BUFFER_ID, one), other_flag = ATTRIBUTE(SYNC_MEMOPS, other);
    EXPECT_NE(ATTRIBUTE(BUFFER_ID, other), id);
    EXPECT_OK(cu.PointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, one + size / 2));

    CUdeviceptr addresses[] = {one, one + size - 1, 0};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        CUdeviceptr pointer = addresses[i] ? addresses[i] : fixture_device_pointer(first);
        EXPECT_EQ(ATTRIBUTE(BUFFER_ID, pointer), id);
        EXPECT_EQ(ATTRIBUTE(SYNC_MEMOPS, pointer), 1);
    }
    EXPECT_EQ(ATTRIBUTE(SYNC_MEMOPS, other), other_flag);
}

SCENE_TEST(pointers_keep_their_identity)
{
    expect_distinct(scene->registered[0].host, scene->registered[0].size,
                    scene->registered[1].host);
}

/* Small ranges share a pinned block, and a freed block is used again. */
TEST(pointers_do_not_show_shared_blocks)
{
    uint8_t *page = pages_map(4 * KIB);
    fixture_context();
    fixture_register(page, 100, CU_MEMHOSTREGISTER_DEVICEMAP);
    fixture_register(page + 100, 100, CU_MEMHOSTREGISTER_DEVICEMAP);
    expect_distinct(page, 100, page + 100);

    uint64_t id = ATTRIBUTE(BUFFER_ID, client_address(page));
    CUdeviceptr device = fixture_device_pointer(page);
    EXPECT_OK(cu.MemHostUnregister(page));
    test_note("the device address of a range that has ended");
    int type = 0;
    EXPECT_INVALID(cu.PointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, device));
    fixture_register(page, 100, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_NE(ATTRIBUTE(BUFFER_ID, client_address(page)), id);
}
