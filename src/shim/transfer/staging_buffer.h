/*
 * Pinned buffers through which pageable copies keep their place in a busy stream. A buffer stays
 * with one stream until that runs dry, so the stream's own order makes reuse safe and no stream
 * waits for another. They shrink as the budget for pinned memory runs out. Each is a chore of
 * its stream's timeline, under LOCK_TIMELINES.
 */
#ifndef PINSHIM_TRANSFER_STAGING_BUFFER_H
#define PINSHIM_TRANSFER_STAGING_BUFFER_H

#include "shim/gpu/timeline.h"
#include "shim/pinned/pool.h"

/*
 * Within the timeline's bracket: a buffer that is this thread's until staging_close. It may have
 * fewer bytes than are wanted, and is NULL if the budget has none left.
 */
CUresult staging_open(struct timeline *timeline, size_t wanted, const struct lease **buffer);
void staging_close(const struct lease *buffer);

#endif
