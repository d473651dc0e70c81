#include "shim/arguments/layout_probe.h"

#include "os/fault.h"
#include "shim/gpu/driver.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    LIMIT = OLD_MAX_PARAMETER_BYTES,
    NODES = 2
};

struct probe {
    CUDA_KERNEL_NODE_PARAMS launch;
    CUgraph graph;
    size_t total;
    /* Node n gives parameter i the bytes of values[(i + n) % 2], so that neighbours differ. */
    unsigned char marks[2], values[2][LIMIT + 1];
    void *list[LIMIT + 1];
    void **read_back[NODES];

    bool proved;
    unsigned count;
    struct parameter found[LIMIT];
};

static CUresult add_node(struct probe *probe, void **list, void **extra, CUgraphNode *node)
{
    probe->launch.kernelParams = list;
    probe->launch.extra = extra;
    return DRIVER(GraphAddKernelNode, node, probe->graph, NULL, 0, &probe->launch);
}

static CUresult add_packed(struct probe *probe, size_t size)
{
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, probe->values[0], CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &size, CU_LAUNCH_PARAM_END};
    CUgraphNode node;

    return add_node(probe, NULL, extra, &node);
}

/* From below, so that a buffer is never much longer than the driver expects. LIMIT + 1 for more. */
static CUresult find_total(struct probe *probe)
{
    size_t taken = 1, refused = 0;
    CUresult result = add_packed(probe, taken);

    if (result)
        return result;
    while (taken <= LIMIT && taken + 1 != refused) {
        size_t size = refused ? (taken + refused) / 2 : min_size(2 * taken, LIMIT + 1);
        result = add_packed(probe, size);
        if (result == CUDA_ERROR_OUT_OF_MEMORY)
            return result;
        *(result ? &refused : &taken) = size;
    }
    probe->total = taken;
    return CUDA_SUCCESS;
}

static CUresult add_marked(struct probe *probe, unsigned index)
{
    CUDA_KERNEL_NODE_PARAMS read = {0};
    CUgraphNode node;
    CUresult result = add_node(probe, probe->list + index, NULL, &node);

    if (result || (result = DRIVER(GraphKernelNodeGetParams, node, &read)))
        return result;
    probe->read_back[index] = read.kernelParams;
    return read.kernelParams ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

UNCHECKED static bool is_marked(const struct probe *probe, unsigned parameter, size_t offset)
{
    for (unsigned node = 0; node < NODES; node++) {
        const unsigned char *bytes = probe->read_back[node][0];
        if (bytes[offset] != probe->marks[(parameter + node) % 2])
            return false;
    }
    return true;
}

UNCHECKED static size_t offset_in(void *const *list, unsigned parameter)
{
    return (uintptr_t)list[parameter] - (uintptr_t)list[0];
}

/* An entry of the list is read only while bytes remain, which shows that the list has it. */
UNCHECKED static void read_marks(void *data)
{
    struct probe *probe = data;

    for (size_t end = 0; end < probe->total; probe->count++) {
        size_t start = offset_in(probe->read_back[0], probe->count);
        if (start < end || start >= probe->total ||
            start != offset_in(probe->read_back[1], probe->count))
            return;
        for (end = start; end < probe->total && is_marked(probe, probe->count, end);)
            end++;
        if (end == start)
            return;
        probe->found[probe->count] = (struct parameter){start, end - start};
    }
    probe->proved = true;
}

static CUresult find_parameters(struct probe *probe, struct layout **layout)
{
    struct fault_scope scope;
    CUresult result = CUDA_SUCCESS;

    /* Each parameter has a byte at least. */
    for (size_t i = 0; i <= probe->total; i++)
        probe->list[i] = probe->values[i % 2];
    for (unsigned node = 0; node < NODES && !result; node++)
        result = add_marked(probe, node);
    if (result)
        return result;

    /* Marks that are found now lie in the nodes, not in what they were given. */
    memset(probe->values, 0, sizeof probe->values);
    fault_scope_open(&scope);
    fault_try(read_marks, probe, &(struct fault){0});
    fault_scope_close(&scope);
    if (!probe->proved)
        return CUDA_ERROR_NOT_SUPPORTED;
    for (unsigned i = 0; i < probe->count && !result; i++)
        result = layout_append(layout, probe->found[i].offset, probe->found[i].size);
    return result;
}

static CUresult examine(struct probe *probe, struct layout **layout)
{
    CUgraphNode node;
    CUresult result = find_total(probe);

    if (result || probe->total <= LIMIT)
        return result ? result : find_parameters(probe, layout);
    /* A kernel with no parameters takes any buffer, and it alone takes none. */
    result = add_node(probe, NULL, NULL, &node);
    return result && result != CUDA_ERROR_OUT_OF_MEMORY ? CUDA_ERROR_NOT_SUPPORTED : result;
}

CUresult layout_probe(CUDA_KERNEL_NODE_PARAMS launch, struct layout **layout)
{
    /* New marks each time: a node's padding may hold what an earlier probe left on the heap. */
    static atomic_uint probes;
    int mark = 1 + (int)(probes++ % 127);
    struct probe *probe = calloc(1, sizeof *probe);

    if (!probe)
        return CUDA_ERROR_OUT_OF_MEMORY;
    probe->launch = launch;
    for (size_t i = 0; i < COUNT_OF(probe->marks); i++) {
        probe->marks[i] = (unsigned char)(i ? ~mark : mark);
        memset(probe->values[i], probe->marks[i], sizeof probe->values[i]);
    }

    CUresult result = DRIVER(GraphCreate, &probe->graph, 0);
    if (!result) {
        result = examine(probe, layout);
        DRIVER(GraphDestroy, probe->graph);
    }
    free(probe);
    return result;
}
