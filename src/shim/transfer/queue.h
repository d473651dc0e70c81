/* What every call that queues or awaits GPU work does about mirrors. No state of its own. */
#ifndef PINSHIM_TRANSFER_QUEUE_H
#define PINSHIM_TRANSFER_QUEUE_H

#include "shim/gpu/abi.h"

#include <stdbool.h>

struct queue {
    CUstream stream; /* never NULL */
    bool blocking;   /* the call has no stream argument, and returns when the host's part is done */
};

struct lane;
/* Ends what work_begin began, and has the sweep look after the work. Returns `result`. */
CUresult queue_submitted(struct lane *lane, CUresult result);
/* The host may now know that some work has finished. */
void queue_awaited(void);

#endif
