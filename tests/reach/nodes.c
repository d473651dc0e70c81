/* Kernel nodes take host addresses, and read back as the program gave them. */
#include "words.h"

#define V1(addition) ((const struct client_kernel_node *)&(addition).params)

static void destroy_graph(void *graph)
{
    cu.GraphDestroy(graph);
}

static void destroy_exec(void *exec)
{
    cu.GraphExecDestroy(exec);
}

static CUgraph new_graph(void)
{
    CUgraph graph = NULL;

    EXPECT_OK(cu.GraphCreate(&graph, 0));
    test_defer(destroy_graph, graph);
    return graph;
}

static CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec exec = NULL;

    EXPECT_OK(cu.GraphInstantiate(&exec, graph, NULL, NULL, 0));
    test_defer(destroy_exec, exec);
    return exec;
}

static void run(CUgraphExec exec)
{
    EXPECT_OK(cu.GraphLaunch(exec, NULL));
    EXPECT_OK(cu.CtxSynchronize());
}

static CUgraphNode only_node(CUgraph graph)
{
    CUgraphNode node = NULL;
    size_t count = 1;

    EXPECT_OK(cu.GraphGetNodes(graph, &node, &count));
    return node;
}

static CUgraph capture(const struct addition *addition)
{
    CUstream stream = fixture_stream();
    CUgraph graph = NULL;

    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(addition_launch(addition, &cu, stream));
    EXPECT_OK(cu.StreamEndCapture(stream, &graph));
    test_defer(destroy_graph, graph);
    return graph;
}

static void expect_reads_back(CUgraphNode node, const struct addition *given)
{
    struct client_kernel_node read = {0};

    EXPECT_OK(cu.GraphKernelNodeGetParams(node, &read));
    EXPECT(read.func == given->params.func);
    EXPECT_EQ(!read.kernelParams, !given->params.kernelParams);
    EXPECT_EQ(!read.extra, !given->params.extra);
    for (size_t i = 0; read.kernelParams && i < COUNT_OF(given->values); i++)
        EXPECT_EQ(*(uint64_t *)read.kernelParams[i], given->values[i]);
    for (void **extra = read.extra; extra && *extra; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
            EXPECT_EQ(*(size_t *)extra[1], given->size);
        else
            EXPECT_BYTES(extra[1], given->values, given->size);
    }
}

TEST(node_is_added_and_updated)
{
    for (enum form form = LIST; form < FORMS; form++) {
        uint32_t *first = words_registered(0), *second = words_registered(0);
        CUgraph graph = new_graph();
        CUgraphNode node;
        struct addition addition;

        test_note("form %d", form);
        addition_make(&addition, form, client_address(first + 5), 1);
        EXPECT_OK(cu.GraphAddKernelNode(&node, graph, NULL, 0, V1(addition)));
        EXPECT_EQ(addition.values[0], client_address(first + 5));
        expect_reads_back(node, &addition);
        run(instantiate(graph));
        words_expect(first, 5, SOME, 1);

        addition_make(&addition, form, client_address(second), 2);
        EXPECT_OK(cu.GraphKernelNodeSetParams(node, V1(addition)));
        CUgraphExec exec = instantiate(graph);
        run(exec);
        words_expect(second, 0, SOME, 2);

        struct addition in_exec;
        addition_make(&in_exec, form, client_address(first + 5), 3);
        EXPECT_OK(cu.GraphExecKernelNodeSetParams(exec, node, V1(in_exec)));
        run(exec);
        words_expect(first, 5, SOME, 4);
        expect_reads_back(node, &addition);
    }
}

TEST(node_is_captured_and_replayed_on_new_data)
{
    for (enum form form = LIST; form < FORMS; form++) {
        uint32_t *words = words_registered(0);
        struct addition addition;
        CUfunction relearnt;

        test_note("form %d", form);
        EXPECT_OK(cu.ModuleGetFunction(&relearnt, fixture_kernels()->module, "pinshim_add_u32"));
        addition_make(&addition, form, client_address(words), 1);
        CUgraph graph = capture(&addition);
        CUgraphExec exec = instantiate(graph);
        expect_reads_back(only_node(graph), &addition);
        words_expect(words, 0, SOME, 0);
        run(exec);
        for (size_t i = 0; i < SOME; i++)
            words[i] += 10;
        run(exec);
        words_expect(words, 0, SOME, 12);
    }
}

/* The same word by its host address and by its device address. */
static uint32_t *make_mixed(struct addition *addition)
{
    uint32_t *words = words_registered(CU_MEMHOSTREGISTER_DEVICEMAP);

    /* Beside a device address, a host address counts only in a parameter that has held one. */
    addition_make(addition, LIST, client_address(words), 0);
    EXPECT_OK(addition_launch(addition, &cu, NULL));
    EXPECT_OK(cu.CtxSynchronize());
    addition_make(addition, LIST, client_address(words), 1);
    addition->values[1] = fixture_device_pointer(words);
    return words;
}

TEST(node_and_its_clone_keep_both_addresses_apart)
{
    struct addition mixed, by_device;
    uint32_t *words = make_mixed(&mixed);
    CUgraph graph = NULL, clone = NULL;
    CUgraphNode nodes[2], twins[2];

    addition_make(&by_device, LIST, fixture_device_pointer(words), 1);
    EXPECT_OK(cu.GraphCreate(&graph, 0));
    EXPECT_OK(cu.GraphAddKernelNode(&nodes[0], graph, NULL, 0, V1(mixed)));
    EXPECT_OK(cu.GraphAddKernelNode(&nodes[1], graph, nodes, 1, V1(by_device)));
    EXPECT_OK(cu.GraphClone(&clone, graph));
    test_defer(destroy_graph, clone);
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        expect_reads_back(nodes[i], i ? &by_device : &mixed);
        EXPECT_OK(cu.GraphNodeFindInClone(&twins[i], nodes[i], clone));
    }
    EXPECT_OK(cu.GraphDestroy(graph));
    run(instantiate(clone));
    words_expect(words, 0, SOME, 2);
    EXPECT_OK(cu.MemHostUnregister(words));
    expect_reads_back(twins[0], &mixed);
    expect_reads_back(twins[1], &by_device);
}

TEST(new_node_that_was_captured_keeps_both_addresses_apart)
{
    struct addition mixed;
    CUgraph embedded;
    CUgraphNode child;

    make_mixed(&mixed);
    CUgraph graph = capture(&mixed);
    expect_reads_back(only_node(graph), &mixed);
    EXPECT_OK(cu.GraphAddChildGraphNode(&child, new_graph(), NULL, 0, graph));
    EXPECT_OK(cu.GraphChildGraphNodeGetGraph(child, &embedded));
    expect_reads_back(only_node(embedded), &mixed);
}

TEST(node_in_a_child_graph_reads_back_its_host_addresses)
{
    uint32_t *words = words_registered(0);
    CUgraph parent = new_graph(), embedded;
    CUgraphNode child;
    struct addition addition;

    addition_make(&addition, LIST, client_address(words), 1);
    addition.values[3] = client_address(words + WORDS);
    EXPECT_OK(cu.GraphAddChildGraphNode(&child, parent, NULL, 0, capture(&addition)));
    EXPECT_OK(cu.GraphChildGraphNodeGetGraph(child, &embedded));
    expect_reads_back(only_node(embedded), &addition);
}

TEST(node_follows_registrations_until_it_is_instantiated)
{
    for (enum form form = LIST; form < FORMS; form++) {
        uint32_t *words = (void *)pages_map_like_numpy(WORDS * sizeof *words);
        CUgraph parent = new_graph();
        CUgraphNode child;
        struct addition addition;

        test_note("form %d", form);
        addition_make(&addition, form, client_address(words), 1);
        CUgraph graph = capture(&addition);
        EXPECT_OK(cu.GraphAddChildGraphNode(&child, parent, NULL, 0, graph));
        for (int round = 0; round < 2; round++) {
            /* This one takes the device address that the range had the round before. */
            uint32_t *other = words_registered(CU_MEMHOSTREGISTER_DEVICEMAP);
            words_register(words, WORDS, 0);
            run(instantiate(graph));
            run(instantiate(parent));
            words_expect(words, 0, SOME, 2);
            words_expect(other, 0, SOME, 0);
            expect_reads_back(only_node(graph), &addition);
            EXPECT_OK(cu.MemHostUnregister(words));
        }
    }
}

/* As llama.cpp has done for each token. */
TEST(node_is_updated_from_the_list_that_it_read_back)
{
    uint32_t *words = words_registered(0);
    struct addition addition;
    struct client_kernel_node read = {0};

    addition_make(&addition, LIST, client_address(words), 1);
    CUgraph graph = capture(&addition);
    EXPECT_OK(cu.GraphKernelNodeGetParams(only_node(graph), &read));
    for (uint64_t value = 10; value <= 20; value += 10) {
        read.kernelParams[3] = &value;
        EXPECT_OK(cu.GraphKernelNodeSetParams(only_node(graph), &read));
        run(instantiate(graph));
    }
    words_expect(words, 0, SOME, 30);
    addition.values[3] = 20;
    expect_reads_back(only_node(graph), &addition);
}

TEST(new_node_by_the_calls_of_cuda_12)
{
    uint32_t *words = words_registered(0);
    CUgraph graph = new_graph();
    CUgraphNode first, second;
    CUDA_KERNEL_NODE_PARAMS read = {0};
    CUgraphNodeParams generic = {.type = CU_GRAPH_NODE_TYPE_KERNEL};
    struct addition addition;

    addition_make(&addition, LIST, client_address(words), 1);
    generic.kernel = addition.params;
    EXPECT_OK(cu.GraphAddKernelNode_v2(&first, graph, NULL, 0, &addition.params));
    EXPECT_OK(cu.GraphAddNode(&second, graph, &first, NULL, 1, &generic));
    addition.values[3] = 10;
    EXPECT_OK(cu.GraphNodeSetParams(second, &generic));
    CUgraphExec exec = instantiate(graph);
    addition.values[3] = 100;
    EXPECT_OK(cu.GraphExecNodeSetParams(exec, first, &generic));
    run(exec);
    words_expect(words, 0, SOME, 110);
    EXPECT(generic.kernel.kernelParams == addition.list);
    EXPECT_OK(cu.GraphKernelNodeGetParams_v2(second, &read));
    EXPECT_EQ(*(uint64_t *)read.kernelParams[1], client_address(words));
}

TEST(new_node_of_a_library_kernel)
{
    uint32_t *words = words_registered(0);
    CUgraph graph = new_graph();
    CUgraphNode node;
    void *library;
    struct addition addition;

    addition_make(&addition, LIST, client_address(words), 1);
    addition.params.func = NULL;
    EXPECT_OK(cu.LibraryLoadData(&library, kernels_ptx, NULL, NULL, 0, NULL, NULL, 0));
    EXPECT_OK(cu.LibraryGetKernel(&addition.params.kern, library, "pinshim_add_u32"));
    EXPECT_OK(cu.GraphAddKernelNode_v2(&node, graph, NULL, 0, &addition.params));
    run(instantiate(graph));
    words_expect(words, 0, SOME, 1);
}

/* The simulated driver takes either address here, as a board may not, and counts the host's. */
static long long host_operands(void)
{
    return sim_is_present() ? sim_count("host_operands") : 0;
}

TEST(always_gives_copies_memsets_and_memory_operations_the_device_address)
{
    uint32_t *words = words_registered(0);
    CUdeviceptr host = client_address(words);
    CUstreamBatchMemOpParams write = {
        .writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, host + 12, .value = 44}};
    CUDA_MEMCPY2D rows = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = host,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = host + 16,
                          .srcPitch = 16,
                          .dstPitch = 16,
                          .WidthInBytes = 8,
                          .Height = 1};
    long long before = host_operands();

    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM), 1);
    EXPECT_OK(cu.MemsetD32(host, 11, 1));
    EXPECT_OK(cu.MemcpyDtoD(host + 4, host + 400, 4));
    EXPECT_OK(cu.StreamWriteValue32(NULL, host + 8, 33, 0));
    EXPECT_OK(cu.StreamBatchMemOp(NULL, 1, &write, 0));
    EXPECT_OK(cu.Memcpy2DUnaligned(&rows));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_BYTES(words, ((uint32_t[]){11, 100, 33, 44, 11, 100, 6}), 7 * sizeof *words);
    EXPECT_EQ(host_operands(), before);
}

TEST(always_does_so_in_graphs_and_reads_back_the_host_address)
{
    uint32_t *words = words_registered(0);
    CUstream stream = fixture_stream();
    CUgraph graphs[] = {new_graph(), NULL};
    CUDA_MEMSET_NODE_PARAMS fill = {client_address(words), 0, 9, 4, 1, 1};
    CUgraphNode node;
    long long before = host_operands();

    EXPECT_OK(cu.GraphAddMemsetNode(&node, graphs[0], NULL, 0, &fill, fixture_context()));
    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(cu.MemsetD32Async(client_address(words + 1), 9, 1, stream));
    EXPECT_OK(cu.StreamEndCapture(stream, &graphs[1]));
    test_defer(destroy_graph, graphs[1]);
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        run(instantiate(graphs[i]));
        EXPECT_EQ(words[i], 9);
        EXPECT_OK(cu.GraphMemsetNodeGetParams(only_node(graphs[i]), &fill));
        EXPECT_EQ(fill.dst, client_address(words + i));
    }
    EXPECT_EQ(host_operands(), before);
}
