#include "board/sim/capture.h"

#include <stdlib.h>

static LIST_HEAD(, capture) captures;
static _Thread_local int thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult capture_spoil(struct capture *capture, CUresult error)
{
    capture->spoiled = true;
    return error;
}

static bool forbids_unsafe_call(const struct capture *capture)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (capture->thread == thread_number())
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_check_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;
    struct capture *capture;
    LIST_FOREACH (capture, &captures, link)
        if (forbids_unsafe_call(capture))
            result = capture_spoil(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

static bool has_stream_in(const struct capture *capture, CUcontext context, bool only_blocking)
{
    CUstream stream;
    LIST_FOREACH (stream, &capture->streams, capture_link)
        if (stream->object.context == context && (!only_blocking || stream_blocks(stream)))
            return true;
    return false;
}

CUresult capture_check_context_wait(CUcontext context)
{
    CUresult result = CUDA_SUCCESS;
    struct capture *capture;
    LIST_FOREACH (capture, &captures, link)
        if (has_stream_in(capture, context, false))
            result = capture_spoil(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

/* The capture that work on this stream would wait for, if it is the legacy one. */
static struct capture *implied_capture(CUstream stream)
{
    struct capture *capture;
    LIST_FOREACH (capture, &captures, link)
        if (stream->legacy && has_stream_in(capture, stream->object.context, true))
            return capture;
    return NULL;
}

CUresult capture_check_stream(CUstream stream)
{
    struct capture *implied = implied_capture(stream);
    if (implied)
        return capture_spoil(implied, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    return stream->capture && stream->capture->spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                                                       : CUDA_SUCCESS;
}

struct capture *capture_with_id(unsigned long long id)
{
    struct capture *capture;
    LIST_FOREACH (capture, &captures, link)
        if (capture->id == id)
            return capture;
    return NULL;
}

CUresult capture_add(CUstream stream, const struct step *step)
{
    CUgraphNode node;
    TRY(graph_add(&node, stream->capture->graph, stream->frontier.nodes, stream->frontier.count,
                  step));
    node_list_clear(&stream->frontier);
    return node_list_add(&stream->frontier, node);
}

static void enlist(CUstream stream, struct capture *capture)
{
    stream->capture = capture;
    LIST_INSERT_HEAD(&capture->streams, stream, capture_link);
}

static void discharge(CUstream stream)
{
    LIST_REMOVE(stream, capture_link);
    stream->capture = NULL;
    node_list_clear(&stream->frontier);
}

CUresult capture_join(CUstream stream, struct capture *capture, const struct node_list *nodes)
{
    if (!capture)
        return CUDA_ERROR_INVALID_VALUE;
    if (stream->legacy)
        return capture_spoil(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (stream->capture && stream->capture != capture)
        return capture_spoil(stream->capture, capture_spoil(capture, ERROR_CAPTURE_MERGE));
    if (!stream->capture)
        enlist(stream, capture);
    return node_list_merge(&stream->frontier, nodes);
}

/* Hands over the graph, or destroys it if `graph` is NULL. */
static void capture_close(struct capture *capture, CUgraph *graph)
{
    while (!LIST_EMPTY(&capture->streams))
        discharge(LIST_FIRST(&capture->streams));
    capture->graph->borrowed = false;
    if (graph)
        *graph = capture->graph;
    else
        object_destroy(capture->graph);
    LIST_REMOVE(capture, link);
    free(capture);
}

void capture_leave(void *stream)
{
    struct capture *capture = ((CUstream)stream)->capture;
    if (capture && capture->origin == stream)
        capture_close(capture, NULL);
    else if (capture)
        discharge(stream);
}

static bool is_mode(int mode)
{
    return mode >= CU_STREAM_CAPTURE_MODE_GLOBAL && mode <= CU_STREAM_CAPTURE_MODE_RELAXED;
}

CUresult capture_begin(CUstream stream, int mode)
{
    static unsigned long long last_id;
    CUgraph graph;

    TRY(stream_resolve(&stream));
    if (!is_mode(mode))
        return CUDA_ERROR_INVALID_VALUE;
    if (stream->legacy)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    TRY(graph_create(&graph, 0));
    struct capture *capture = malloc(sizeof *capture);
    if (!capture) {
        object_destroy(graph);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    graph->borrowed = true;
    *capture = (struct capture){
        .origin = stream, .graph = graph, .id = ++last_id, .thread = thread_number(), .mode = mode};
    LIST_INSERT_HEAD(&captures, capture, link);
    enlist(stream, capture);
    return CUDA_SUCCESS;
}

/* Whether the last work of every other stream leads to the origin's. */
static bool all_joined(const struct capture *capture)
{
    CUstream stream;
    graph_mark_ancestors(capture->graph, &capture->origin->frontier);
    LIST_FOREACH (stream, &capture->streams, capture_link)
        for (size_t i = 0; i < stream->frontier.count; i++)
            if (!stream->frontier.nodes[i]->marked)
                return false;
    return true;
}

CUresult capture_end(CUstream stream, CUgraph *graph)
{
    if (graph)
        *graph = NULL;
    TRY(stream_resolve(&stream));
    struct capture *capture = stream->capture;
    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->origin != stream)
        return capture_spoil(capture, ERROR_CAPTURE_UNMATCHED);

    CUresult result = CUDA_SUCCESS;
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != thread_number())
        result = ERROR_CAPTURE_WRONG_THREAD;
    else if (capture->spoiled)
        result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    else if (!all_joined(capture))
        result = ERROR_CAPTURE_UNJOINED;
    capture_close(capture, result ? NULL : graph);
    return result;
}

CUresult capture_exchange_mode(int *mode)
{
    if (!mode || !is_mode(*mode))
        return CUDA_ERROR_INVALID_VALUE;
    int before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult capture_get_info(CUstream stream, int *status, uint64_t *id, CUgraph *graph,
                          const CUgraphNode **nodes, const void **edges, size_t *count)
{
    TRY(stream_resolve(&stream));
    if (implied_capture(stream))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    const struct capture *capture = stream->capture;
    if (!capture || capture->spoiled)
        return GIVE(status,
                    capture ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_NONE);
    if (id)
        *id = capture->id;
    if (graph)
        *graph = capture->graph;
    if (nodes)
        *nodes = stream->frontier.nodes;
    if (edges)
        *edges = NULL;
    if (count)
        *count = stream->frontier.count;
    return GIVE(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

CUresult capture_set_frontier(CUstream stream, CUgraphNode *nodes, size_t count, unsigned replace)
{
    struct node_list wanted = {0};
    TRY(stream_open(&stream));
    if (!stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (replace > 1 || !graph_has_all(stream->capture->graph, nodes, count))
        return CUDA_ERROR_INVALID_VALUE;
    /* `nodes` may be the frontier's own array. */
    CUresult result = node_list_merge(&wanted, &(struct node_list){nodes, count, count});
    if (!result && replace)
        node_list_clear(&stream->frontier);
    if (!result)
        result = node_list_merge(&stream->frontier, &wanted);
    node_list_clear(&wanted);
    return result;
}
