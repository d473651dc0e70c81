/* Stream capture, and the calls that a capture forbids. Guarded by sim_lock. */
#ifndef PINSHIM_BOARD_SIM_CAPTURE_H
#define PINSHIM_BOARD_SIM_CAPTURE_H

#include "board/sim/stream.h"

struct capture {
    LIST_ENTRY(capture) link;
    LIST_HEAD(, CUstream_st) streams;
    CUstream origin;
    CUgraph graph;
    unsigned long long id, thread;
    int mode;
    bool spoiled;
};

/* Invalidates the capture, and gives back `error`. */
CUresult capture_spoil(struct capture *capture, CUresult error);

/* Each fails, and spoils the captures concerned, if the call is not allowed now. */
CUresult capture_check_unsafe_call(void);
CUresult capture_check_context_wait(CUcontext context);
CUresult capture_check_stream(CUstream stream);

struct capture *capture_with_id(unsigned long long id);
CUresult capture_add(CUstream stream, const struct step *step);

/* Makes a stream's next node depend on `nodes`, and brings the stream into their capture. */
CUresult capture_join(CUstream stream, struct capture *capture, const struct node_list *nodes);

/* For a stream that is being destroyed. A capture ends with the stream that began it. */
void capture_leave(void *stream);

CUresult capture_begin(CUstream stream, int mode);
CUresult capture_end(CUstream stream, CUgraph *graph);
CUresult capture_exchange_mode(int *mode);
CUresult capture_get_info(CUstream stream, int *status, uint64_t *id, CUgraph *graph,
                          const CUgraphNode **nodes, const void **edges, size_t *count);
CUresult capture_set_frontier(CUstream stream, CUgraphNode *nodes, size_t count, unsigned replace);

#endif
