#include "board/sim/peer.h"

#include "board/sim/lacks.h"
#include "board/sim/stream.h"

struct board_peer played_peer;

CUresult peer_step(struct step *step, int type, CUevent event)
{
    bool signals =
        type == CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL || type == CU_GRAPH_NODE_TYPE_EVENT_RECORD;
    CUhostFn function = signals ? played_peer.is_signalled : played_peer.is_awaited;

    *step = (struct step){
        type, {WORK_HOST, .host = {function, .data = played_peer.data}}, .event = event};
    return function ? CUDA_SUCCESS : lacks_call(NULL);
}

CUresult peer_meet(CUstream stream, bool signals)
{
    struct step step;
    int type = signals ? CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL : CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT;
    TRY(peer_step(&step, type, NULL));
    TRY(stream_open(&stream));
    return stream_submit(stream, &step);
}
