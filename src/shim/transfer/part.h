/* Gives the driver a flat box that crosses no seam. No state. */
#ifndef PINSHIM_TRANSFER_PART_H
#define PINSHIM_TRANSFER_PART_H

#include "shim/transfer/box.h"

/* With the plainest call that fits. */
CUresult part_queue(CUstream stream, const struct box *part);
/* As the driver's 3D calls and graph nodes want it. */
CUDA_MEMCPY3D part_as_3d(const struct box *part);

#endif
