/* Translates the addresses in a list of stream memory operations. No state. */
#ifndef PINSHIM_API_MEMOP_H
#define PINSHIM_API_MEMOP_H

#include "shim/api/call.h"

/* Where an operation keeps its address, or NULL if it has none. */
CUdeviceptr *memop_address(CUstreamBatchMemOpParams *operation);
/*
 * Points `*operations` to a translated copy, which the caller frees if this succeeds.
 * `work` is NULL for a graph's node.
 */
CUresult memops_translate(CUstreamBatchMemOpParams **operations, unsigned count,
                          const struct work *work);

#endif
