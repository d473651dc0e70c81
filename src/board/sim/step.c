#include "board/sim/step.h"

#include <stdlib.h>
#include <string.h>

#include "board/sim/event.h"
#include "board/sim/graph.h"
#include "board/sim/lacks.h"
#include "board/sim/module.h"
#include "board/sim/peer.h"
#include "board/sim/queue.h"
#include "board/sim/region.h"
#include "board/sim/shape.h"

enum {
    MAX_OPERATIONS = 256,
    WAIT_FLUSH = 1 << 30
};

CUresult step_transfer(struct step *step, const CUDA_MEMCPY3D *params)
{
    *step = (struct step){CU_GRAPH_NODE_TYPE_MEMCPY, {.kind = WORK_COPY}, .copy = *params};
    return shape_resolve(params, &step->work.copy);
}

CUresult step_fill(struct step *step, const CUDA_MEMSET_NODE_PARAMS *params)
{
    size_t element = params->elementSize, row, size;
    uintptr_t address = params->dst;

    *step = (struct step){CU_GRAPH_NODE_TYPE_MEMSET, {WORK_FILL, .fill = *params}, .fill = *params};
    if (element != 1 && element != 2 && element != 4)
        return CUDA_ERROR_INVALID_VALUE;
    if (!params->width || !params->height)
        return CUDA_SUCCESS;
    if (address % element || __builtin_mul_overflow(params->width, element, &row) ||
        (params->height > 1 && (params->pitch < row || params->pitch % element)) ||
        __builtin_mul_overflow(params->pitch, params->height - 1, &size) ||
        __builtin_add_overflow(size, row, &size))
        return CUDA_ERROR_INVALID_VALUE;
    region_note_device_operand(address);
    TRY(region_resolve(&address, size, true));
    step->work.fill.dst = address;
    return CUDA_SUCCESS;
}

CUresult step_host(struct step *step, const CUDA_HOST_NODE_PARAMS *params)
{
    struct work work = {WORK_HOST, .host = {.function = params->fn, .data = params->userData}};
    *step = (struct step){CU_GRAPH_NODE_TYPE_HOST, work, .host = *params};
    return params->fn ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult work_of_operation(const CUstreamBatchMemOpParams *params, struct work *work)
{
    int operation = params->operation;
    bool wide =
        operation == CU_STREAM_MEM_OP_WAIT_VALUE_64 || operation == CU_STREAM_MEM_OP_WRITE_VALUE_64;
    bool wait =
        operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 || operation == CU_STREAM_MEM_OP_WAIT_VALUE_64;

    *work = (struct work){.kind = WORK_NOTHING};
    if (operation == CU_STREAM_MEM_OP_BARRIER)
        return CUDA_SUCCESS;
    if (operation == CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES ||
        (wait && (params->waitValue.flags & WAIT_FLUSH)))
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!wide && !wait && operation != CU_STREAM_MEM_OP_WRITE_VALUE_32)
        return CUDA_ERROR_INVALID_VALUE;
    struct value_access access = {params->waitValue.address,
                                  wide ? params->waitValue.value64 : params->waitValue.value,
                                  wide ? 8 : 4, params->waitValue.flags, wait};
    if (access.address % access.size || access.comparison > (wait ? CU_STREAM_WAIT_VALUE_NOR : 1))
        return CUDA_ERROR_INVALID_VALUE;
    region_note_device_operand(access.address);
    TRY(region_resolve(&access.address, access.size, !wait));
    *work = (struct work){WORK_VALUE, .value = access};
    return CUDA_SUCCESS;
}

CUresult step_values(struct step *step, const CUDA_BATCH_MEM_OP_NODE_PARAMS *params)
{
    struct work work;
    *step = (struct step){CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, .values = *params};
    if (!params->paramArray || !params->count || params->count > MAX_OPERATIONS || params->flags)
        return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < params->count; i++)
        TRY(work_of_operation(&params->paramArray[i], &work));
    return CUDA_SUCCESS;
}

CUresult step_child(struct step *step, CUgraph child)
{
    *step = (struct step){CU_GRAPH_NODE_TYPE_GRAPH, .child = child};
    return object_find(child, OBJECT_GRAPH) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* A real driver crashes here on a library's kernel. */
static CUresult step_kernel_v1(struct step *step, const void *params)
{
    CUDA_KERNEL_NODE_PARAMS whole = {0};
    memcpy(&whole, params, KERNEL_NODE_PARAMS_V1_SIZE);
    if (function_find(whole.func, true))
        abort();
    return step_kernel(step, &whole, CUDA_ERROR_INVALID_VALUE);
}

CUresult step_of_type(struct step *step, int type, const void *params)
{
    *step = (struct step){.type = type};
    if (type == CU_GRAPH_NODE_TYPE_EMPTY)
        return CUDA_SUCCESS;
    if (!params)
        return CUDA_ERROR_INVALID_VALUE;
    switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return step_kernel(step, params, CUDA_ERROR_INVALID_VALUE);
    case NODE_KERNEL_V1:
        return step_kernel_v1(step, params);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        TRY(step_transfer(step, params));
        return shape_is_empty(params) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_MEMSET:
        TRY(step_fill(step, params));
        return step->fill.width && step->fill.height ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    case CU_GRAPH_NODE_TYPE_HOST:
        return step_host(step, params);
    case CU_GRAPH_NODE_TYPE_GRAPH:
        return step_child(step, (CUgraph)params);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        return step_values(step, params);
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
        return peer_step(step, type, NULL);
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
        return event_is_shared((CUevent)params) ? peer_step(step, type, (CUevent)params)
                                                : lacks_call("ordinary events");
    default:
        return lacks_call("this type of node");
    }
}

CUresult step_of_tagged(struct step *step, const CUgraphNodeParams *params)
{
    if (!params)
        return CUDA_ERROR_INVALID_VALUE;
    if (params->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        return step_of_type(step, params->type, &params->memcpy.copyParams);
    if (params->type == CU_GRAPH_NODE_TYPE_GRAPH)
        return step_of_type(step, params->type, params->graph.graph);
    return step_of_type(step, params->type, params->reserved1);
}

CUresult step_copy(struct step *kept, const struct step *step)
{
    struct step copy = *step;
    if (step->type == CU_GRAPH_NODE_TYPE_GRAPH) {
        TRY(graph_clone(&copy.child, step->child));
        copy.child->borrowed = true;
        object_retain(copy.child);
    } else if (step->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP) {
        size_t size = step->values.count * sizeof *step->values.paramArray;
        copy.values.paramArray = malloc(size);
        if (!copy.values.paramArray)
            return CUDA_ERROR_OUT_OF_MEMORY;
        memcpy(copy.values.paramArray, step->values.paramArray, size);
    } else if (step->type == CU_GRAPH_NODE_TYPE_KERNEL) {
        copy.kernel.values = kept->kernel.values;
        TRY(parameters_copy(&copy.kernel.parameters, &copy.kernel.params, &copy.kernel.values));
        kept->kernel.values = NULL;
    }
    step_release(kept);
    *kept = copy;
    return CUDA_SUCCESS;
}

void step_release(struct step *kept)
{
    if (kept->type == CU_GRAPH_NODE_TYPE_GRAPH) {
        object_destroy(kept->child);
        object_release(kept->child);
    } else if (kept->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP) {
        free(kept->values.paramArray);
    } else if (kept->type == CU_GRAPH_NODE_TYPE_KERNEL) {
        parameters_free(kept->kernel.values);
    }
}

CUresult step_queue(const struct step *step, CUstream stream)
{
    struct work work;
    if (step->type == CU_GRAPH_NODE_TYPE_GRAPH)
        return graph_queue(step->child, stream);
    if (step->type != CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
        return queue_add(stream, &step->work);
    for (unsigned i = 0; i < step->values.count; i++) {
        TRY(work_of_operation(&step->values.paramArray[i], &work));
        TRY(queue_add(stream, &work));
    }
    return CUDA_SUCCESS;
}
