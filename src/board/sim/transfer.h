/* The copy and memset calls, and when each of them reads, writes and returns. Under sim_lock. */
#ifndef PINSHIM_BOARD_SIM_TRANSFER_H
#define PINSHIM_BOARD_SIM_TRANSFER_H

#include "board/sim/shape.h"

/* Which form of a call it is, and its stream. */
struct timing {
    CUstream stream;
    bool asynchronous;
};

#define BLOCKING ((struct timing){NULL, false})
#define ASYNC(stream) ((struct timing){stream, true})

#define HOST(pointer) ((struct operand){CU_MEMORYTYPE_HOST, .address = (uintptr_t)(pointer)})
#define DEVICE(pointer) ((struct operand){CU_MEMORYTYPE_DEVICE, .address = (pointer)})
#define UNIFIED(pointer) ((struct operand){CU_MEMORYTYPE_UNIFIED, .address = (pointer)})
#define ARRAY(array, offset) \
    ((struct operand){CU_MEMORYTYPE_ARRAY, .address = (uintptr_t)(array), .x = (offset)})

CUresult copy_1d(struct operand to, struct operand from, size_t size, struct timing timing);
CUresult copy_2d(const CUDA_MEMCPY2D *params, struct timing timing);
CUresult copy_3d(const CUDA_MEMCPY3D *params, struct timing timing);
CUresult copy_peer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                   size_t size, struct timing timing);

struct batch {
    const CUdeviceptr *to, *from;
    const size_t *sizes;
    size_t count;
    const CUmemcpyAttributes *attributes;
    const size_t *attribute_starts;
    size_t attribute_count;
};

/* `failed` may be NULL. */
CUresult copy_batch(const struct batch *batch, size_t *failed, CUstream stream);
CUresult copy_batch_3d(size_t count, const CUDA_MEMCPY3D_BATCH_OP *operations, size_t *failed,
                       unsigned long long flags, CUstream stream);

CUresult fill(CUdeviceptr to, size_t pitch, unsigned value, unsigned element, size_t width,
              size_t height, struct timing timing);

/* Queues a checked copy. It returns before the copy is done, unless `wait` is set. */
CUresult transfer_queue(CUstream stream, const struct copy *copy, bool read_source_now, bool wait);

#endif
