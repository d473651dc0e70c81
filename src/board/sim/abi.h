/* The part of the driver ABI that only the simulated driver needs. */
#ifndef PINSHIM_BOARD_SIM_ABI_H
#define PINSHIM_BOARD_SIM_ABI_H

#include "shim/gpu/abi.h"

enum {
    ERROR_FILE_NOT_FOUND = 301,
    ERROR_LAUNCH_OUT_OF_RESOURCES = 701,
    ERROR_PRIMARY_CONTEXT_ACTIVE = 708,
    ERROR_CAPTURE_MERGE = 902,
    ERROR_CAPTURE_UNMATCHED = 903,
    ERROR_CAPTURE_UNJOINED = 904,
    ERROR_CAPTURE_ISOLATION = 905,
    ERROR_CAPTURED_EVENT = 907,
    ERROR_CAPTURE_WRONG_THREAD = 908,
    ERROR_GRAPH_EXEC_UPDATE_FAILURE = 910,
};

struct array_descriptor_2d {
    size_t width, height;
    int format;
    unsigned channels;
};

struct update_result {
    int result;
    CUgraphNode node, from_node;
};

struct instantiate_params {
    uint64_t flags;
    CUstream upload_stream;
    CUgraphNode error_node;
    int result;
};

#endif
