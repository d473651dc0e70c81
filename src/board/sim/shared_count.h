/*
 * What processes share of an interprocess event: how many records were made, and how many of them
 * their streams have reached. It leaves no file, and goes when its last user does. The counts are
 * atomic, so there is no lock.
 */
#ifndef PINSHIM_BOARD_SIM_SHARED_COUNT_H
#define PINSHIM_BOARD_SIM_SHARED_COUNT_H

#include "board/sim/call.h"

struct shared_count {
    _Atomic uint64_t recorded, reached;
    CUipcEventHandle handle;
};

CUresult shared_count_create(struct shared_count **count);
CUresult shared_count_open(struct shared_count **count, const CUipcEventHandle *handle);
void shared_count_close(struct shared_count *count);

void shared_count_reach(struct shared_count *count, uint64_t record);
/* Call without sim_lock. It gives up on a fault in the context, or at unloading. */
void shared_count_await(struct shared_count *count, uint64_t record, CUcontext context);

#endif
