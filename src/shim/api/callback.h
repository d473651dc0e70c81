/*
 * Host callbacks are ordering points: mirrors are pulled before one runs and pushed after.
 * A leaf lock guards the wrappers of graph nodes, which last as long as the process because a
 * graph can be cloned and replayed. There is one for each distinct function and argument.
 */
#ifndef PINSHIM_API_CALLBACK_H
#define PINSHIM_API_CALLBACK_H

#include "shim/api/call.h"

/* False if memory ran out. */
bool callback_wrap_node(CUDA_HOST_NODE_PARAMS *params);
void callback_unwrap_node(CUDA_HOST_NODE_PARAMS *params);
void callback_forked(void);

#endif
