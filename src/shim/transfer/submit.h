/* Puts a copy or a memset on a stream, by whatever means its ranges need. No state. */
#ifndef PINSHIM_TRANSFER_SUBMIT_H
#define PINSHIM_TRANSFER_SUBMIT_H

#include "shim/transfer/queue.h"
#include "shim/transfer/transfer.h"

/* `reissue` makes the program's own call again, with the addresses and offsets of a box. */
CUresult submit_box(const struct box *box, struct queue queue, part_fn *reissue, void *data);

/* The same for an open transfer that has no call of its own, between work_begin and work_end. */
CUresult submit_apart(struct transfer *transfer, struct queue queue);

/* Queues a flat box that crosses no seam, with the plainest call that fits. */
CUresult submit_part(CUstream stream, const struct box *part);
/* The part as the driver's 3D calls and graph nodes want it. */
CUDA_MEMCPY3D part_as_3d(const struct box *part);

/* pageable.c: queues a transfer with a pageable end behind whatever its stream has yet to do. */
CUresult submit_staged(const struct transfer *transfer, CUstream stream);

#endif
