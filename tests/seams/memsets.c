/* All memsets, and stream memory operations. */
#include "fill.h"
#include "graph.h"

#include <string.h>

SCENE_TEST(memsets_of_every_form)
{
    for (int round = scene_rounds(scene, 48); round > 0; round--) {
        struct issuer issuer = {round & 2 ? &cu_per_thread : &cu, scene->context,
                                round & 4 ? scene->stream : NULL, round & 1};
        struct fill fill = fill_draw_any(scene);
        EXPECT_OK(fill_issue(&issuer, &fill));
        EXPECT_OK(issuer.asynchronous ? issuer.calls->StreamSynchronize(issuer.stream)
                                      : cu.CtxSynchronize());
        fill_model(&fill);
        buffer_expect(fill.buffer);
    }
}

SCENE_TEST(memsets_that_are_wrong_change_nothing)
{
    size_t size = scene->registered[0].size;
    CUdeviceptr odd = scene_address(scene, &scene->registered[0]), aligned = odd + 3;
    EXPECT_INVALID(cu.MemsetD8(odd, 1, size + 1));
    EXPECT_INVALID(cu.MemsetD16(odd, 1, size / 2));
    EXPECT_INVALID(cu.MemsetD32(odd + 1, 1, size / 4 - 1));
    EXPECT_INVALID(cu.MemsetD32(aligned, 1, size / 4 + 1));
    EXPECT_INVALID(cu.MemsetD2D8(odd, 1000, 1, 1000, size / 1000 + 1));
    EXPECT_OK(cu.MemsetD8(odd, 1, 0));
}

/* The first, a middle and the last aligned 64-bit word: edge pages are mirrored, others not. */
static size_t word_offset(const struct buffer *buffer, size_t which)
{
    size_t lead = -(uintptr_t)buffer->host % 8, words = (buffer->size - lead) / 8;
    return lead + (words - 1) * which / 2 * 8;
}

SCENE_TEST(memops_write)
{
    struct buffer *buffer = &scene->registered[0];
    for (size_t i = 0; i < 12; i++) {
        const struct client_calls *calls = i / 6 ? &cu_per_thread : &cu;
        size_t offset = word_offset(buffer, i % 3), size = i % 2 ? 8 : 4;
        CUdeviceptr address = scene_address(scene, buffer) + offset;
        uint64_t value = random_next(&scene->random);
        EXPECT_OK(size == 8 ? calls->StreamWriteValue64(NULL, address, value, 0)
                            : calls->StreamWriteValue32(NULL, address, (uint32_t)value, 0));
        EXPECT_OK(calls->StreamSynchronize(NULL));
        memcpy(buffer->model + offset, &value, size);
        buffer_expect(buffer);
    }
}

SCENE_TEST(memops_wait_for_the_host)
{
    struct buffer *buffer = &scene->registered[0];
    for (size_t i = 0; i < 6; i++) {
        size_t offset = word_offset(buffer, i % 3);
        CUdeviceptr address = scene_address(scene, buffer) + offset;
        uint64_t *word = (uint64_t *)(buffer->host + offset), value = *word ^ 1;
        EXPECT_OK(i % 2
                      ? cu.StreamWaitValue64(scene->stream, address, value, CU_STREAM_WAIT_VALUE_EQ)
                      : cu.StreamWaitValue32(scene->stream, address, (uint32_t)value,
                                             CU_STREAM_WAIT_VALUE_EQ));
        CUresult early = cu.StreamQuery(scene->stream);
        __atomic_store_n(word, value, __ATOMIC_SEQ_CST);
        EXPECT_OK(cu.StreamSynchronize(scene->stream));
        EXPECT_EQ(early, CUDA_ERROR_NOT_READY);
        memcpy(buffer->model + offset, &value, sizeof value);
    }
}

enum {
    OPERATIONS = 6,
};

/* Waits for three words that already match, then writes three others. */
static void draw_operations(struct scene *scene, CUstreamBatchMemOpParams operations[OPERATIONS])
{
    memset(operations, 0, OPERATIONS * sizeof *operations);
    for (size_t i = 0; i < OPERATIONS; i++) {
        struct buffer *buffer = &scene->registered[i / 3];
        size_t offset = word_offset(buffer, i % 3);
        pattern_fill(buffer->model + offset, 8, (uint32_t)random_next(&scene->random));
        operations[i].operation = CU_STREAM_MEM_OP_WRITE_VALUE_64;
        operations[i].writeValue.address = scene_address(scene, buffer) + offset;
        memcpy(&operations[i].writeValue.value64, buffer->model + offset, 8);
        if (i < 3) {
            memcpy(buffer->host + offset, buffer->model + offset, 8);
            operations[i].operation = CU_STREAM_MEM_OP_WAIT_VALUE_64;
            operations[i].waitValue.flags = CU_STREAM_WAIT_VALUE_EQ;
        }
    }
}

SCENE_TEST(memops_in_a_batch)
{
    CUstreamBatchMemOpParams operations[OPERATIONS];
    for (int round = 0; round < 2; round++) {
        draw_operations(scene, operations);
        CUdeviceptr address = operations[0].waitValue.address;
        EXPECT_OK((round ? cu_per_thread : cu)
                      .StreamBatchMemOp(scene->stream, OPERATIONS, operations, 0));
        EXPECT_OK(cu.StreamSynchronize(scene->stream));
        EXPECT_EQ(operations[0].waitValue.address, address);
        buffer_expect(&scene->registered[1]);
    }
}

SCENE_TEST(memops_in_a_graph)
{
    REQUIRE_CALL(cu.GraphAddBatchMemOpNode);
    CUstreamBatchMemOpParams operations[OPERATIONS];
    CUDA_BATCH_MEM_OP_NODE_PARAMS given = {scene->context, OPERATIONS, operations, 0}, stored;
    CUgraph graph = graph_create();
    CUgraphNode node;
    draw_operations(scene, operations);
    EXPECT_OK(cu.GraphAddBatchMemOpNode(&node, graph, NULL, 0, &given));
    for (int round = 0; round < 2; round++) {
        EXPECT_OK(cu.GraphBatchMemOpNodeGetParams(node, &stored));
        EXPECT_EQ(stored.count, OPERATIONS);
        for (int i = 0; i < OPERATIONS; i++)
            EXPECT_EQ(stored.paramArray[i].writeValue.address, operations[i].writeValue.address);
        CUgraphExec exec = graph_instantiate(graph);
        graph_run(scene, exec);
        buffer_expect(&scene->registered[1]);

        draw_operations(scene, operations);
        EXPECT_OK(cu.GraphExecBatchMemOpNodeSetParams(exec, node, &given));
        graph_run(scene, exec);
        buffer_expect(&scene->registered[1]);

        if (round == 0) {
            draw_operations(scene, operations);
            EXPECT_OK(cu.GraphBatchMemOpNodeSetParams(node, &given));
        }
    }
}
