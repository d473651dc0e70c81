/* A memset is a copy whose source is a value. */
#include "shim/api/api.h"

struct memset {
    struct call *call;
    CUdeviceptr *to;
};

static CUresult reissue(void *data, const struct box *box)
{
    const struct memset *original = data;

    *original->to = box->ends[TO].address;
    return call_forward(original->call);
}

CUresult api_memset(struct call *call, CUdeviceptr *to, CUDA_MEMSET_NODE_PARAMS shape,
                    struct queue queue)
{
    shape.dst = *to;

    struct box box = box_from_memset(&shape);
    return api_submit(&box, queue, reissue, &(struct memset){call, to});
}
