/* Copies and memsets in graphs: captured, added, updated, cloned and read back. */
#include "fill.h"
#include "graph.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Twice, with new contents each time: a replay reads the buffer as it is then. */
static void expect_copies(struct scene *scene, CUgraphExec exec, const struct copy *copy)
{
    for (int replay = 0; replay < 2; replay++) {
        copy_scramble_source(scene, copy);
        buffer_scramble(scene, copy->to.buffer, end_start(&copy->to), copy->width);
        graph_run(scene, exec);
        copy_model(copy);
        buffer_expect(copy->to.buffer);
    }
}

static void expect_fills(struct scene *scene, CUgraphExec exec, const struct fill *fill)
{
    for (int replay = 0; replay < 2; replay++) {
        fill_scramble(scene, fill);
        graph_run(scene, exec);
        fill_model(fill);
        buffer_expect(fill->buffer);
    }
}

/* Between the device and a registered buffer. Unregistered memory has rules of its own here. */
static struct copy draw_transfer(struct scene *scene, int dimensions, bool upload)
{
    struct buffer *registered = &scene->registered[0], *device = &scene->on_device;
    struct copy copy = upload ? copy_draw_between(scene, dimensions, registered, device)
                              : copy_draw_between(scene, dimensions, device, registered);
    copy_note(&copy, "in a graph");
    return copy;
}

static CUgraph capture_copy(struct scene *scene, copy_form form, const struct copy *copy)
{
    struct issuer issuer = {&cu, scene->context, scene->stream, true};
    graph_begin_capture(scene);
    EXPECT_OK(form(&issuer, copy));
    return graph_end_capture(scene);
}

SCENE_TEST(graphs_capture_copies)
{
    static const copy_form forms[] = {form_typed, form_2d, form_3d};
    for (int round = scene_rounds(scene, 12); round > 0; round--) {
        struct copy copy = draw_transfer(scene, 1 + round % 3, round % 2);
        CUgraph graph = capture_copy(scene, forms[round % 3], &copy);
        buffer_expect(copy.to.buffer);
        expect_copies(scene, graph_instantiate(round % 4 ? graph : graph_clone(graph)), &copy);
    }
}

SCENE_TEST(graphs_capture_copies_with_arrays_and_between_ranges)
{
    struct buffer array, *first = &scene->registered[0], *second = &scene->registered[1];
    struct buffer *pairs[][2] = {{first, &array}, {&array, second}, {second, first}};
    scene_add_array(scene, &array, 3);
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct copy copy = copy_draw_between(scene, 3, pairs[i][0], pairs[i][1]);
        copy_note(&copy, "captured");
        expect_copies(scene, graph_instantiate(capture_copy(scene, form_3d, &copy)), &copy);
    }
}

SCENE_TEST(graphs_capture_memsets)
{
    struct issuer issuer = {&cu, scene->context, scene->stream, true};
    for (int round = scene_rounds(scene, 8); round > 0; round--) {
        struct fill fill = fill_draw_any(scene);
        graph_begin_capture(scene);
        EXPECT_OK(fill_issue(&issuer, &fill));
        expect_fills(scene, graph_instantiate(graph_end_capture(scene)), &fill);
    }
}

static void expect_same_end(int type, const void *host, CUdeviceptr device, const struct end *end,
                            size_t within)
{
    CUdeviceptr address = type == CU_MEMORYTYPE_HOST ? client_address(host) : device;
    EXPECT_EQ(address + within, end->base + end_start(end));
}

/* The driver may restate a copy, so compare the bytes that it names and not each field. */
static void expect_copy_reads_back(CUgraphNode node, const struct copy *copy)
{
    CUDA_MEMCPY3D seen;
    int type = -1;
    EXPECT_OK(cu.GraphNodeGetType(node, &type));
    EXPECT_EQ(type, CU_GRAPH_NODE_TYPE_MEMCPY);
    EXPECT_OK(cu.GraphMemcpyNodeGetParams(node, &seen));
    EXPECT_EQ(seen.WidthInBytes, copy->width);
    EXPECT_EQ(seen.Height, copy->height);
    EXPECT_EQ(seen.Depth, copy->depth);
    expect_same_end(seen.srcMemoryType, seen.srcHost, seen.srcDevice, &copy->from,
                    (seen.srcZ * seen.srcHeight + seen.srcY) * seen.srcPitch + seen.srcXInBytes);
    expect_same_end(seen.dstMemoryType, seen.dstHost, seen.dstDevice, &copy->to,
                    (seen.dstZ * seen.dstHeight + seen.dstY) * seen.dstPitch + seen.dstXInBytes);
}

static CUgraphNode add_copy(struct scene *scene, CUgraph graph, const struct copy *copy,
                            const CUgraphNode *after)
{
    CUgraphNode node = NULL;
    CUDA_MEMCPY3D descriptor = copy_as_3d(copy);
    EXPECT_OK(
        cu.GraphAddMemcpyNode(&node, graph, after, after != NULL, &descriptor, scene->context));
    return node;
}

SCENE_TEST(graphs_add_and_update_copies)
{
    for (int round = scene_rounds(scene, 6); round > 0; round--) {
        CUgraph graph = graph_create();
        struct copy copy = draw_transfer(scene, 1 + round % 3, round % 2);
        CUgraphNode node = add_copy(scene, graph, &copy, NULL), twin = NULL;
        expect_copy_reads_back(node, &copy);
        expect_copies(scene, graph_instantiate(graph), &copy);

        CUgraph clone = graph_clone(graph);
        EXPECT_OK(cu.GraphNodeFindInClone(&twin, node, clone));
        expect_copy_reads_back(twin, &copy);

        struct copy next = draw_transfer(scene, 1 + round % 3, round % 2);
        CUDA_MEMCPY3D descriptor = copy_as_3d(&next);
        EXPECT_OK(cu.GraphMemcpyNodeSetParams(node, &descriptor));
        expect_copy_reads_back(node, &next);
        expect_copies(scene, graph_instantiate(graph), &next);
        expect_copies(scene, graph_instantiate(clone), &copy);
    }
}

/* Within one page, since a captured copy that crosses a seam becomes several nodes. */
SCENE_TEST(graphs_read_back_a_captured_copy)
{
    struct copy copy = copy_linear(scene, &scene->registered[0], 100, &scene->on_device, 7, 1000);
    CUgraphNode node = NULL;
    size_t count = 1;
    copy_note(&copy, "captured");
    EXPECT_OK(cu.GraphGetNodes(capture_copy(scene, form_typed, &copy), &node, &count));
    expect_copy_reads_back(node, &copy);
}

/* The driver lets an executable graph change only linear copies, and not their memory types. */
static struct copy resized(struct scene *scene, struct copy copy, size_t size)
{
    copy.width = copy.from.pitch = copy.to.pitch = size;
    copy.from.offset = scene_below(scene, copy.from.buffer->size - size + 1);
    copy.to.offset = scene_below(scene, copy.to.buffer->size - size + 1);
    copy_note(&copy, "after an update");
    return copy;
}

static void check_executable_updates(struct scene *scene, bool by_node)
{
    size_t sizes[] = {1, scene->on_device.size, 10, scene->on_device.size / 2};
    for (int upload = 0; upload < 2; upload++) {
        struct copy copy = resized(scene, draw_transfer(scene, 1, upload), sizes[upload]);
        CUgraph graph = graph_create();
        CUgraphNode node = add_copy(scene, graph, &copy, NULL), culprit = NULL;
        CUgraphExec exec = graph_instantiate(graph);
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            int outcome = 0;
            copy = resized(scene, copy, sizes[i]);
            CUDA_MEMCPY3D descriptor = copy_as_3d(&copy);
            if (by_node) {
                EXPECT_OK(cu.GraphExecMemcpyNodeSetParams(exec, node, &descriptor, scene->context));
            } else {
                EXPECT_OK(cu.GraphMemcpyNodeSetParams(node, &descriptor));
                EXPECT_OK(cu.GraphExecUpdate(exec, graph, &culprit, &outcome));
            }
            expect_copies(scene, exec, &copy);
        }
    }
}

SCENE_TEST(graphs_update_an_executable_copy)
{
    check_executable_updates(scene, true);
}

SCENE_TEST(graphs_update_a_whole_executable)
{
    check_executable_updates(scene, false);
}

static void expect_fill_reads_back(CUgraphNode node, const struct fill *fill)
{
    CUDA_MEMSET_NODE_PARAMS seen;
    EXPECT_OK(cu.GraphMemsetNodeGetParams(node, &seen));
    EXPECT_EQ(seen.dst, fill->shape.dst);
    EXPECT_EQ(seen.value, fill->shape.value);
    EXPECT_EQ(seen.width, fill->shape.width);
    EXPECT_EQ(seen.height, fill->shape.height);
}

SCENE_TEST(graphs_add_and_update_memsets)
{
    for (int round = scene_rounds(scene, 5); round > 0; round--) {
        struct buffer *buffer = &scene->registered[0];
        unsigned element = 1U << round % 3;
        CUgraph graph = graph_create();
        CUgraphNode node;
        struct fill fill = fill_draw(scene, buffer, element, 1 + round % 2);
        EXPECT_OK(cu.GraphAddMemsetNode(&node, graph, NULL, 0, &fill.shape, scene->context));
        expect_fill_reads_back(node, &fill);
        expect_fills(scene, graph_instantiate(graph), &fill);

        fill = fill_draw(scene, buffer, element, 1);
        EXPECT_OK(cu.GraphMemsetNodeSetParams(node, &fill.shape));
        expect_fill_reads_back(node, &fill);
        CUgraphExec exec = graph_instantiate(graph);
        expect_fills(scene, exec, &fill);

        fill = fill_draw(scene, buffer, element, 1);
        EXPECT_OK(cu.GraphExecMemsetNodeSetParams(exec, node, &fill.shape, scene->context));
        expect_fills(scene, exec, &fill);
    }
}

/* A row that is short, or that reaches to within a few elements of both ends of the buffer. */
static struct fill draw_row(struct scene *scene, unsigned element, bool is_short)
{
    struct buffer *buffer = &scene->registered[0];
    struct fill fill = fill_draw(scene, buffer, element, 1);
    CUdeviceptr base = fill.shape.dst - fill.offset;
    if (is_short) {
        fill.shape.width = 1 + scene_below(scene, fill.shape.width < 9 ? fill.shape.width : 9);
    } else {
        fill.offset = -(uintptr_t)buffer->host % element + scene_below(scene, 4) * element;
        fill.shape.width = (buffer->size - fill.offset) / element - scene_below(scene, 4);
    }
    fill.shape.dst = base + fill.offset;
    fill.shape.pitch = fill.shape.width * element;
    test_note("%zu elements of %u bytes at %zu", fill.shape.width, element, fill.offset);
    return fill;
}

/* On a chunked range this turns spare links into real ones, and back. */
SCENE_TEST(graphs_update_memsets_to_any_row)
{
    if (!sim_is_present() && !(shim_is_loaded() && getenv("PINSHIM_BOARD_MAX_RANGE")))
        test_skip("a real driver gets its own updated nodes of 16-bit elements wrong");
    for (int round = scene_rounds(scene, 5); round > 0; round--) {
        CUgraph graph = graph_create();
        CUgraphNode node, culprit;
        struct fill fill = draw_row(scene, 1U << round % 3, scene_below(scene, 4));
        EXPECT_OK(cu.GraphAddMemsetNode(&node, graph, NULL, 0, &fill.shape, scene->context));
        CUgraphExec exec = graph_instantiate(graph);
        for (int update = 0, outcome; update < 4; update++) {
            fill = draw_row(scene, update ? 1U << scene_below(scene, 3) : 2, update == 2);
            if (round % 2) {
                EXPECT_OK(cu.GraphExecMemsetNodeSetParams(exec, node, &fill.shape, scene->context));
            } else {
                EXPECT_OK(cu.GraphMemsetNodeSetParams(node, &fill.shape));
                EXPECT_OK(cu.GraphExecUpdate(exec, graph, &culprit, &outcome));
            }
            expect_fills(scene, exec, &fill);
        }
    }
}

static CUgraphNodeParams generic_copy(struct scene *scene, const struct copy *copy)
{
    CUgraphNodeParams parameters = {.type = CU_GRAPH_NODE_TYPE_MEMCPY, .reserved1 = {0}};
    parameters.memcpy.copyCtx = scene->context;
    parameters.memcpy.copyParams = copy_as_3d(copy);
    return parameters;
}

SCENE_TEST(graphs_take_generic_copy_nodes)
{
    REQUIRE_CALL(cu.GraphAddNode);
    for (int upload = 0; upload < 2; upload++) {
        CUgraph graph = graph_create();
        CUgraphNode node;
        struct copy copy = draw_transfer(scene, 1, upload);
        CUgraphNodeParams parameters = generic_copy(scene, &copy);
        EXPECT_OK(upload ? cu.GraphAddNode(&node, graph, NULL, NULL, 0, &parameters)
                         : cu.GraphAddNode_v1(&node, graph, NULL, 0, &parameters));
        expect_copy_reads_back(node, &copy);

        copy = resized(scene, copy, scene->on_device.size - 100);
        parameters = generic_copy(scene, &copy);
        EXPECT_OK(cu.GraphNodeSetParams(node, &parameters));
        CUgraphExec exec = graph_instantiate(graph);
        expect_copies(scene, exec, &copy);

        copy = resized(scene, copy, scene->on_device.size / 2);
        parameters = generic_copy(scene, &copy);
        EXPECT_OK(cu.GraphExecNodeSetParams(exec, node, &parameters));
        expect_copies(scene, exec, &copy);
    }
}

SCENE_TEST(graphs_take_generic_memset_nodes)
{
    REQUIRE_CALL(cu.GraphAddNode);
    CUgraph graph = graph_create();
    CUgraphNode node;
    struct fill fill = fill_draw(scene, &scene->registered[0], 2, 2);
    CUgraphNodeParams parameters = {.type = CU_GRAPH_NODE_TYPE_MEMSET, .reserved1 = {0}};
    memcpy(&parameters.memset, &fill.shape, sizeof fill.shape);
    parameters.memset.ctx = scene->context;
    EXPECT_OK(cu.GraphAddNode(&node, graph, NULL, NULL, 0, &parameters));
    expect_fill_reads_back(node, &fill);
    expect_fills(scene, graph_instantiate(graph), &fill);
}

/* Whatever a copy was split into, a node that depends on it waits for all of that. */
SCENE_TEST(graphs_keep_dependencies)
{
    size_t size = scene->on_device.size, nodes = 0;
    struct copy upload = copy_linear(scene, &scene->registered[0], 0, &scene->on_device, 0, size);
    struct copy download = copy_linear(scene, &scene->on_device, 0, &scene->registered[1], 0, size);
    CUgraph graph = graph_create(), parent = graph_create();
    CUgraphNode first = add_copy(scene, graph, &upload, NULL), child;
    add_copy(scene, graph, &download, &first);
    EXPECT_OK(cu.GraphGetNodes(graph, NULL, &nodes));
    EXPECT_EQ(nodes, 2);
    EXPECT_OK(cu.GraphAddChildGraphNode(&child, parent, NULL, 0, graph));

    copy_scramble_source(scene, &upload);
    graph_run(scene, graph_instantiate(parent));
    copy_model(&upload);
    copy_model(&download);
    buffer_expect(&scene->registered[1]);
}

static void *ask_for_device_pointer(void *argument)
{
    const struct scene *scene = argument;
    EXPECT_OK(cu.CtxSetCurrent(scene->context));
    fixture_device_pointer(scene->registered[1].host);
    return NULL;
}

/* Each of these can make the shim allocate pinned memory, which a global capture forbids. */
SCENE_TEST(graphs_survive_queries_during_capture)
{
    struct copy copy = draw_transfer(scene, 1, true);
    struct issuer issuer = {&cu, scene->context, scene->stream, true};
    pthread_t thread;
    graph_begin_capture(scene);

    EXPECT_OK(pthread_create(&thread, NULL, ask_for_device_pointer, scene));
    pthread_join(thread, NULL);
    fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                              client_address(scene->registered[0].host));
    EXPECT_OK(form_typed(&issuer, &copy));

    int mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    EXPECT_OK(cu.ThreadExchangeStreamCaptureMode(&mode));
    EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    expect_copies(scene, graph_instantiate(graph_end_capture(scene)), &copy);
}

/* A copy on a busy stream makes the shim allocate and query, beside another stream's capture. */
SCENE_TEST(graphs_survive_copies_on_other_streams)
{
    struct copy copy = draw_transfer(scene, 2, true);
    struct issuer issuer = {&cu, scene->context, fixture_stream(), true};
    struct gate *gate = gate_close(issuer.stream);
    graph_begin_capture(scene);
    EXPECT_OK(form_2d(&issuer, &copy));
    graph_end_capture(scene);
    gate_open(gate);
    EXPECT_OK(cu.StreamSynchronize(issuer.stream));
    copy_model(&copy);
}

/* The range may change strategy after a graph has been built on it. */
SCENE_TEST(graphs_outlive_a_request_for_the_device_pointer)
{
    struct copy copy = resized(scene, draw_transfer(scene, 1, true), scene->on_device.size);
    CUgraphExec exec = graph_instantiate(capture_copy(scene, form_typed, &copy));
    expect_copies(scene, exec, &copy);
    fixture_device_pointer(copy.from.buffer->host);
    expect_copies(scene, exec, &copy);
}
