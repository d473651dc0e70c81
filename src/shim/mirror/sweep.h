/*
 * Two background threads for programs that poll mirrored memory: one merges while GPU work is
 * outstanding, the other asks the driver when it has finished. They are apart because a driver
 * call can block behind the very kernel that is waiting for the merge. A leaf lock guards sleep.
 */
#ifndef PINSHIM_MIRROR_SWEEP_H
#define PINSHIM_MIRROR_SWEEP_H

#include "util/basics.h"

/* False if the threads cannot be started. */
bool sweep_start(void);
/* Call after queueing work. It costs one load unless they have been idle for a while. */
void sweep_wake(void);
void sweep_forked(void);

#endif
