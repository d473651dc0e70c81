/* A host callback sees the work before it in its stream, and the work after it sees its writes. */
#include "work.h"

struct relay {
    const struct buffer *buffer;
    uint32_t expected, reply;
    size_t errors;
    int runs;
};

static void relay_run(void *argument)
{
    struct relay *relay = argument;
    relay->errors += ramp_errors(relay->buffer->host, relay->buffer->size, relay->expected);
    ramp_fill(relay->buffer->host, relay->buffer->size, relay->reply);
    relay->runs++;
}

static void relay_run_with_status(CUstream stream, CUresult status, void *argument)
{
    struct relay *relay = argument;
    relay->errors += status != CUDA_SUCCESS;
    (void)stream;
    relay_run(relay);
}

/* GPU, host, GPU: by kernels if the buffer has a device address, else by copies. */
struct chain {
    struct relay relay;
    CUstream stream;
    CUdeviceptr input, output;
};

static struct chain *chain_for(const struct buffer *buffer)
{
    /* Not on the stack: a callback may still run after a failure has ended the case. */
    static struct chain chain;
    chain = (struct chain){.relay.buffer = buffer,
                           .input = fixture_device_memory(buffer->size),
                           .output = fixture_device_memory(buffer->size),
                           .stream = fixture_stream()};
    return &chain;
}

static void chain_prepare(struct chain *chain)
{
    chain->relay.expected = work_next_value();
    chain->relay.reply = work_next_value();
    chain->relay.runs = 0;
    work_delay(chain->stream);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, chain->stream, chain->input,
                            chain->relay.buffer->size / 4, chain->relay.expected, 1));
}

static CUresult chain_queue_first(const struct chain *chain)
{
    const struct buffer *b = chain->relay.buffer;
    if (!b->device)
        return cu.MemcpyDtoHAsync(b->host, chain->input, b->size, chain->stream);
    return kernel_launch(fixture_kernels()->add_u32, chain->stream, b->device, chain->input,
                         b->size / 4, 0);
}

static CUresult chain_queue_last(const struct chain *chain)
{
    const struct buffer *b = chain->relay.buffer;
    if (!b->device)
        return cu.MemcpyHtoDAsync(chain->output, b->host, b->size, chain->stream);
    return kernel_launch(fixture_kernels()->add_u32, chain->stream, chain->output, b->device,
                         b->size / 4, 0);
}

static void chain_finish(const struct chain *chain)
{
    const struct buffer *buffer = chain->relay.buffer;
    uint8_t *output = pages_map(buffer->size);
    EXPECT_OK(cu.StreamSynchronize(chain->stream));
    EXPECT_OK(cu.MemcpyDtoH(output, chain->output, buffer->size));
    EXPECT_EQ(chain->relay.runs, 1);
    EXPECT_EQ(chain->relay.errors, 0);
    EXPECT_EQ(ramp_errors(output, buffer->size, chain->relay.reply), 0);
    EXPECT_EQ(ramp_errors(buffer->host, buffer->size, chain->relay.reply), 0);
}

static void check_callbacks(struct buffer *buffer)
{
    struct chain *chain = chain_for(buffer);
    for (int form = 0; form < 4; form++) {
        const struct client_calls *calls = form % 2 ? &cu_per_thread : &cu;
        test_note("%s, form %d", buffer->name, form);
        chain_prepare(chain);
        EXPECT_OK(chain_queue_first(chain));
        work_delay(chain->stream);
        if (form < 2)
            EXPECT_OK(calls->LaunchHostFunc(chain->stream, relay_run, &chain->relay));
        else
            EXPECT_OK(
                calls->StreamAddCallback(chain->stream, relay_run_with_status, &chain->relay, 0));
        EXPECT_OK(chain_queue_last(chain));
        chain_finish(chain);
    }
}

TEST(a_callback_between_kernels)
{
    for_each_registered(SHAPES_PRIVATE, CU_MEMHOSTREGISTER_DEVICEMAP, check_callbacks);
}

TEST(a_callback_between_copies)
{
    for_each_registered(SHAPES_PRIVATE, 0, check_callbacks);
}

static void replay_twice(struct chain *chain, CUgraphExec graph)
{
    for (int replay = 0; replay < 2; replay++) {
        chain_prepare(chain);
        EXPECT_OK(cu.GraphLaunch(graph, chain->stream));
        chain_finish(chain);
    }
}

static void check_captured_callback(struct buffer *buffer)
{
    struct chain *chain = chain_for(buffer);
    EXPECT_OK(cu.StreamBeginCapture(chain->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(chain_queue_first(chain));
    EXPECT_OK(cu.LaunchHostFunc(chain->stream, relay_run, &chain->relay));
    EXPECT_OK(chain_queue_last(chain));
    replay_twice(chain, work_end_capture(chain->stream));
}

TEST(a_captured_callback_at_each_replay)
{
    for_each_registered(SHAPES_PRIVATE, CU_MEMHOSTREGISTER_DEVICEMAP, check_captured_callback);
    for_each_registered(SHAPES_PRIVATE, 0, check_captured_callback);
}

static CUgraphNode add_copy_kernel(CUgraph graph, CUgraphNode after, CUdeviceptr to,
                                   CUdeviceptr from, size_t size)
{
    CUgraphNode node = NULL;
    struct kernel_arguments arguments = {.values = {to, from, size / 4, 0}};
    struct client_kernel_node kernel = {fixture_kernels()->add_u32,    4,   1, 1, 64, 1, 1, 0,
                                        kernel_parameters(&arguments), NULL};
    EXPECT_OK(cu.GraphAddKernelNode(&node, graph, after ? &after : NULL, after != NULL, &kernel));
    return node;
}

static void check_host_node(struct buffer *buffer)
{
    struct chain *chain = chain_for(buffer);
    CUDA_HOST_NODE_PARAMS callback = {relay_run, &chain->relay};
    CUgraph graph = NULL;
    CUgraphNode middle = NULL;
    EXPECT_OK(cu.GraphCreate(&graph, 0));
    CUgraphNode first = add_copy_kernel(graph, NULL, buffer->device, chain->input, buffer->size);
    EXPECT_OK(cu.GraphAddHostNode(&middle, graph, &first, 1, &callback));
    add_copy_kernel(graph, middle, chain->output, buffer->device, buffer->size);
    replay_twice(chain, work_instantiate(graph));
}

TEST(a_host_node_between_kernels)
{
    for_each_registered(SHAPES_PRIVATE, CU_MEMHOSTREGISTER_DEVICEMAP, check_host_node);
}

/* The shim cannot know, when this callback is queued, that there will be a range to look after. */
TEST_ALONE(a_callback_made_before_the_first_registration)
{
    fixture_kernels();
    struct buffer buffer = buffer_create(SHAPE_RAGGED);
    struct chain *chain = chain_for(&buffer);
    EXPECT_OK(cu.StreamBeginCapture(chain->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(cu.LaunchHostFunc(chain->stream, relay_run, &chain->relay));
    CUgraphExec graph = work_end_capture(chain->stream);

    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    chain_prepare(chain);
    EXPECT_OK(chain_queue_first(chain));
    EXPECT_OK(cu.GraphLaunch(graph, chain->stream));
    EXPECT_OK(chain_queue_last(chain));
    chain_finish(chain);
}
