/* The batch copies, in the signatures of CUDA 12.8 and of CUDA 13. */
#include "copy.h"

#include <string.h>

enum {
    ITEMS = 6,
};

/* A batch has no order, so each item gets its own part of whichever buffers it uses. */
static struct copy draw_item(struct scene *scene, size_t item)
{
    struct copy ends = copy_draw(scene, 1, NULL);
    size_t part = scene->on_device.size / ITEMS, size = 1 + scene_below(scene, part);
    size_t from = item * part + scene_below(scene, part - size + 1);
    size_t to = item * part + scene_below(scene, part - size + 1);
    return copy_linear(scene, ends.from.buffer, from, ends.to.buffer, to, size);
}

static void expect_done(struct scene *scene, const struct copy *copies, size_t count)
{
    EXPECT_OK(cu.StreamSynchronize(scene->stream));
    for (size_t i = 0; i < count; i++)
        copy_model(&copies[i]);
    for (size_t i = 0; i < count; i++) {
        copy_note(&copies[i], "in a batch");
        buffer_expect(copies[i].to.buffer);
    }
}

static void check_linear_batch(struct scene *scene, const struct client_calls *calls, bool old_form)
{
    struct copy copies[ITEMS];
    CUdeviceptr from[ITEMS], to[ITEMS];
    size_t sizes[ITEMS], firsts[] = {0, ITEMS / 2}, failed = 0;
    CUmemcpyAttributes attributes[] = {{.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM},
                                       {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_ANY}};
    for (size_t i = 0; i < ITEMS; i++) {
        copies[i] = draw_item(scene, i);
        copy_scramble_source(scene, &copies[i]);
        from[i] = copies[i].from.base + copies[i].from.offset;
        to[i] = copies[i].to.base + copies[i].to.offset;
        sizes[i] = copies[i].width;
    }
    EXPECT_OK(old_form ? calls->MemcpyBatchAsync_v1(to, from, sizes, ITEMS, attributes, firsts, 2,
                                                    &failed, scene->stream)
                       : calls->MemcpyBatchAsync(to, from, sizes, ITEMS, attributes, firsts, 2,
                                                 scene->stream));
    for (size_t i = 0; i < ITEMS; i++) {
        EXPECT_EQ(from[i], copies[i].from.base + copies[i].from.offset);
        EXPECT_EQ(to[i], copies[i].to.base + copies[i].to.offset);
        EXPECT_EQ(sizes[i], copies[i].width);
    }
    expect_done(scene, copies, ITEMS);
}

SCENE_TEST(batches_linear)
{
    REQUIRE_CALL(cu.MemcpyBatchAsync);
    for (int round = scene_rounds(scene, 4) + 3; round > 0; round--)
        check_linear_batch(scene, round & 2 ? &cu_per_thread : &cu, round & 1);
}

static CUmemcpy3DOperand operand(const struct end *end, size_t unit)
{
    if (end->buffer->array)
        return (CUmemcpy3DOperand){
            CU_MEMCPY_OPERAND_TYPE_ARRAY,
            .op.array = {end->buffer->array, {end->x / unit, end->y, end->z}}};
    return (CUmemcpy3DOperand){CU_MEMCPY_OPERAND_TYPE_POINTER,
                               .op.ptr = {.ptr = end->base + end_start(end),
                                          .rowLength = end->pitch / unit,
                                          .layerHeight = end->rows}};
}

/* With an array at one end, lengths are counted in its elements. */
static CUDA_MEMCPY3D_BATCH_OP as_operation(const struct copy *copy)
{
    size_t unit = copy->from.buffer->array || copy->to.buffer->array ? ELEMENT_SIZE : 1;
    return (CUDA_MEMCPY3D_BATCH_OP){operand(&copy->from, unit),
                                    operand(&copy->to, unit),
                                    {copy->width / unit, copy->height, copy->depth},
                                    CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
                                    0};
}

SCENE_TEST(batches_3d)
{
    REQUIRE_CALL(cu.Memcpy3DBatchAsync);
    struct buffer array;
    scene_add_array(scene, &array, 3);
    for (int round = scene_rounds(scene, 12) + 3; round > 0; round--) {
        const struct client_calls *calls = round & 2 ? &cu_per_thread : &cu;
        struct buffer *pairs[][2] = {{&scene->registered[0], &scene->on_device},
                                     {&scene->registered[1], &array}};
        struct copy copies[2];
        CUDA_MEMCPY3D_BATCH_OP operations[2];
        size_t failed = 0;
        for (int i = 0; i < 2; i++) {
            size_t source = scene_below(scene, 2);
            copies[i] = copy_draw_between(scene, 3, pairs[i][source], pairs[i][1 - source]);
            copy_scramble_source(scene, &copies[i]);
            operations[i] = as_operation(&copies[i]);
        }
        copy_note(&copies[1], "the second of a batch");
        EXPECT_OK(round & 1 ? calls->Memcpy3DBatchAsync_v1(2, operations, &failed, 0, scene->stream)
                            : calls->Memcpy3DBatchAsync(2, operations, 0, scene->stream));
        expect_done(scene, copies, 2);
    }
}

SCENE_TEST(batches_name_the_item_that_failed)
{
    REQUIRE_CALL(cu.MemcpyBatchAsync_v1);
    size_t size = scene->on_device.size, first = 0, failed = 99;
    CUdeviceptr to[] = {scene_address(scene, &scene->registered[0]),
                        scene_address(scene, &scene->registered[1]) + 1};
    CUdeviceptr from[] = {scene->on_device.device, scene->on_device.device};
    size_t sizes[] = {size, size};
    CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    EXPECT_INVALID(
        cu.MemcpyBatchAsync_v1(to, from, sizes, 2, &attributes, &first, 1, &failed, scene->stream));
    EXPECT_EQ(failed, 1);

    /* The driver runs the items before that one. */
    EXPECT_OK(cu.StreamSynchronize(scene->stream));
    memcpy(scene->registered[0].model, scene->on_device.model, size);
}
