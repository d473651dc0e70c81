/*
 * A checked request for GPU work, as a stream takes it and as a graph node keeps it: the
 * program's parameters, and the work that they mean. Under sim_lock.
 */
#ifndef PINSHIM_BOARD_SIM_STEP_H
#define PINSHIM_BOARD_SIM_STEP_H

#include "board/sim/work.h"

/* Beside the node types: a kernel node by the first form of its parameters, which is shorter. */
enum {
    NODE_KERNEL_V1 = -2
};

struct step {
    int type; /* a CU_GRAPH_NODE_TYPE */
    struct work work;
    /* The functions below only borrow arguments, operations or a child; step_copy owns them. */
    union {
        CUDA_MEMCPY3D copy;
        CUDA_MEMSET_NODE_PARAMS fill;
        CUDA_HOST_NODE_PARAMS host;
        struct {
            CUDA_KERNEL_NODE_PARAMS params;
            struct parameters parameters;
            struct values *values; /* what `params` points into, once it is owned */
        } kernel;
        CUDA_BATCH_MEM_OP_NODE_PARAMS values;
        CUgraph child;
        CUevent event;
    };
};

CUresult step_transfer(struct step *step, const CUDA_MEMCPY3D *params);
CUresult step_fill(struct step *step, const CUDA_MEMSET_NODE_PARAMS *params);
CUresult step_host(struct step *step, const CUDA_HOST_NODE_PARAMS *params);
CUresult step_kernel(struct step *step, const CUDA_KERNEL_NODE_PARAMS *params,
                     CUresult if_too_long);
CUresult step_values(struct step *step, const CUDA_BATCH_MEM_OP_NODE_PARAMS *params);
CUresult step_child(struct step *step, CUgraph child);

/* From the parameters of a node of any type: one of the structures above, or a graph. */
CUresult step_of_type(struct step *step, int type, const void *params);

/* From the tagged parameters of cuGraphAddNode. */
CUresult step_of_tagged(struct step *step, const CUgraphNodeParams *params);

/* Replaces `kept`, which is zeroed or of the same type, with a copy that owns its data. */
CUresult step_copy(struct step *kept, const struct step *step);
void step_release(struct step *kept);

CUresult step_queue(const struct step *step, CUstream stream);

#endif
