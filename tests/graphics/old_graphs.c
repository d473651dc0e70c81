/* Graphs that are older than their ranges' registrations. */
#include "buffer.h"

#include <sys/mman.h>

static const size_t sizes[] = {SMALL, LARGE};

static void destroy_graph(void *graph)
{
    cu.GraphDestroy(graph);
}

static void destroy_exec(void *exec)
{
    cu.GraphExecDestroy(exec);
}

/* Adds 1 to each word, in place: by a kernel, or by copies to a kernel and back. */
static CUgraph capture_addition(uint32_t *words, size_t count, bool by_copies)
{
    CUstream stream = fixture_stream();
    size_t size = count * sizeof *words;
    CUdeviceptr at = by_copies ? fixture_device_memory(size) : client_address(words);
    CUgraph graph = NULL;

    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    if (by_copies)
        EXPECT_OK(cu.MemcpyHtoDAsync(at, words, size, stream));
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, stream, at, at, count, 1));
    if (by_copies)
        EXPECT_OK(cu.MemcpyDtoHAsync(words, at, size, stream));
    EXPECT_OK(cu.StreamEndCapture(stream, &graph));
    return graph;
}

/* Destroys the graph. */
static CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec exec = NULL;

    EXPECT_OK(cu.GraphInstantiate(&exec, graph, NULL, NULL, 0));
    EXPECT_OK(cu.GraphDestroy(graph));
    return exec;
}

static void update(CUgraphExec exec, CUgraph graph, bool by_v2)
{
    CUgraphNode culprits[3];
    int outcome;

    EXPECT_OK(by_v2 ? cu.GraphExecUpdate_v2(exec, graph, culprits)
                    : cu.GraphExecUpdate(exec, graph, culprits, &outcome));
    EXPECT_OK(cu.GraphDestroy(graph));
}

static void run(CUgraphExec exec)
{
    EXPECT_OK(cu.GraphLaunch(exec, NULL));
    EXPECT_OK(cu.CtxSynchronize());
}

static void check_update(bool by_v2)
{
    uint32_t *first = buffer_new(LARGE), *second = buffer_unregistered(LARGE);
    CUgraphExec exec = instantiate(capture_addition(first, LARGE, false));
    CUgraph graph = capture_addition(second, LARGE, false);

    test_defer(destroy_exec, exec);
    fixture_register(second, LARGE * sizeof *second, 0);
    update(exec, graph, by_v2);
    run(exec);
    buffer_expect(first, LARGE, 0);
    buffer_expect(second, LARGE, 1);
}

TEST(update_takes_a_range_that_came_after_its_node)
{
    check_update(false);
}

TEST(new_update_does_so_too)
{
    check_update(true);
}

TEST(new_update_of_a_child_graph_does_so_too)
{
    uint32_t *first = buffer_new(SMALL), *second = buffer_unregistered(SMALL);
    CUgraph children[] = {capture_addition(first, SMALL, false),
                          capture_addition(second, SMALL, false)};
    CUgraph graph = NULL;
    CUgraphNode node;
    CUgraphExec exec = NULL;

    test_defer(destroy_graph, children[0]);
    test_defer(destroy_graph, children[1]);
    EXPECT_OK(cu.GraphCreate(&graph, 0));
    test_defer(destroy_graph, graph);
    EXPECT_OK(cu.GraphAddChildGraphNode(&node, graph, NULL, 0, children[0]));
    EXPECT_OK(cu.GraphInstantiate(&exec, graph, NULL, NULL, 0));
    test_defer(destroy_exec, exec);
    fixture_register(second, SMALL * sizeof *second, 0);
    EXPECT_OK(cu.GraphExecChildGraphNodeSetParams(exec, node, children[1]));
    run(exec);
    buffer_expect(first, SMALL, 0);
    buffer_expect(second, SMALL, 1);
}

enum route {
    INSTANTIATED,
    CAPTURED,
    CLONED,
    UPDATED
};

static CUgraph clone_and_destroy(CUgraph graph)
{
    CUgraph clone = NULL;

    EXPECT_OK(cu.GraphClone(&clone, graph));
    EXPECT_OK(cu.GraphDestroy(graph));
    return clone;
}

static void check_route(enum route route)
{
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t count = sizes[i / 2];
        bool by_copies = i % 2;
        uint32_t *words = buffer_new(count);
        CUgraph graph = capture_addition(words, count, by_copies);
        CUgraphExec exec = NULL;

        test_note("%zu words, by %s", count, by_copies ? "copies" : "a kernel");
        if (route == INSTANTIATED)
            exec = instantiate(graph);
        if (route == CLONED)
            graph = clone_and_destroy(graph);
        if (route == UPDATED) {
            exec = instantiate(capture_addition(buffer_new(count), count, by_copies));
            update(exec, graph, false);
        }

        uint32_t *other = buffer_register_again(words, count);
        exec = exec ? exec : instantiate(graph);
        test_defer(destroy_exec, exec);
        for (size_t j = 0; j < count; j++)
            words[j] += 10;
        run(exec);
        buffer_expect(other, count, 0);
        buffer_expect(words, count, 11);
    }
}

TEST(rescued_range_serves_its_instantiated_graph_again)
{
    check_route(INSTANTIATED);
}

TEST(rescued_range_serves_its_captured_graph_again)
{
    check_route(CAPTURED);
}

TEST(rescued_range_serves_a_clone_again)
{
    check_route(CLONED);
}

TEST(rescued_range_serves_an_updated_graph_again)
{
    check_route(UPDATED);
}

TEST(rescued_range_serves_a_node_that_was_set_in_an_instantiated_graph)
{
    uint32_t *first = buffer_new(SMALL), *words = buffer_new(SMALL);
    CUDA_MEMSET_NODE_PARAMS fill = {client_address(first), 0, 7, 4, 1, 1};
    CUgraph graph = NULL;
    CUgraphNode node;
    CUgraphExec exec = NULL;

    EXPECT_OK(cu.GraphCreate(&graph, 0));
    test_defer(destroy_graph, graph);
    EXPECT_OK(cu.GraphAddMemsetNode(&node, graph, NULL, 0, &fill, fixture_context()));
    EXPECT_OK(cu.GraphInstantiate(&exec, graph, NULL, NULL, 0));
    test_defer(destroy_exec, exec);
    fill.dst = client_address(words);
    EXPECT_OK(cu.GraphExecMemsetNodeSetParams(exec, node, &fill, fixture_context()));

    uint32_t *other = buffer_register_again(words, SMALL);
    run(exec);
    buffer_expect(other, SMALL, 0);
    EXPECT_EQ(words[0], 7);
}

/* It may run only if the range has its old device address, and an update always mends it. */
static void expect_right_or_refused(CUgraphExec exec, uint32_t *words, const uint32_t *other)
{
    log_capture_begin();
    CUresult result = cu.GraphLaunch(exec, NULL);
    const char *log = log_capture_end();

    EXPECT_OK(cu.CtxSynchronize());
    buffer_expect(other, SMALL, 0);
    buffer_expect(words, SMALL, !result);
    if (result) {
        EXPECT_EQ(result, CUDA_ERROR_ILLEGAL_STATE);
        EXPECT_TEXT(log, "a graph is not launched");
    }
    update(exec, capture_addition(words, SMALL, false), false);
    run(exec);
    buffer_expect(words, SMALL, 1 + !result);
}

TEST(accepted_range_at_another_device_address_stops_its_graph)
{
    uint32_t *words = buffer_new(SMALL);
    CUgraphExec exec = instantiate(capture_addition(words, SMALL, false));

    test_defer(destroy_exec, exec);
    expect_right_or_refused(exec, words, buffer_register_again(words, SMALL));
}

TEST(rescued_range_with_other_bounds_stops_its_graph)
{
    uint32_t *words = buffer_unregistered(2 * SMALL);

    fixture_register(words, SMALL * sizeof *words, 0);
    CUgraphExec exec = instantiate(capture_addition(words, SMALL, false));
    test_defer(destroy_exec, exec);
    EXPECT_OK(cu.MemHostUnregister(words));
    fixture_register(words, 2 * SMALL * sizeof *words, 0);
    expect_right_or_refused(exec, words, buffer_new(SMALL));
}

TEST(end_pointer_does_not_stop_a_graph_whatever_comes_to_lie_there)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        /* It ends within a page, as a vector does. */
        size_t count = sizes[i] - 100;
        uint32_t *words = buffer_unregistered(2 * sizes[i]);
        CUstream stream = fixture_stream();
        CUgraph graph = NULL;

        test_note("%zu words", count);
        fixture_register(words, count * sizeof *words, 0);
        EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
        EXPECT_OK(kernel_add_span(fixture_kernels(), stream, client_address(words),
                                  client_address(words + count), 1));
        EXPECT_OK(cu.StreamEndCapture(stream, &graph));
        CUgraphExec exec = instantiate(graph);
        test_defer(destroy_exec, exec);
        run(exec);
        fixture_register(words + count, count * sizeof *words, 0);
        run(exec);
        buffer_expect(words, count, 2);
    }
}

/* A frame loop with a new buffer each time, whose graph is destroyed, or updated for the next. */
TEST_ALONE(rescued_ranges_that_no_graph_names_are_let_go)
{
    enum {
        FRAMES = 64
    };
    /* Shared, since the pinned pages of an alias would serve no other buffer anyway. */
    size_t size = 256 * KIB;
    uint8_t *frames = mmap(pages_map(FRAMES * MIB), FRAMES * MIB, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    CUgraphExec updated = instantiate(capture_addition(buffer_new(SMALL), SMALL, false));
    long long before = sim_count("pinned_bytes");

    test_defer(destroy_exec, updated);
    for (size_t i = 0; i < FRAMES; i++) {
        uint32_t *frame = (void *)(frames + i * MIB);
        EXPECT_OK(cu.MemHostRegister(frame, size, 0));
        update(updated, capture_addition(frame, 1, false), false);
        EXPECT_OK(cu.GraphExecDestroy(instantiate(capture_addition(frame, 1, false))));
        run(updated);
        EXPECT_EQ(frame[0], 1);
        EXPECT_OK(cu.MemHostUnregister(frame));
    }
    EXPECT_LE(sim_count("pinned_bytes") - before, FRAMES * size / 2);
}
