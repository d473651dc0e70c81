/*
 * Two background threads for programs that poll mirrored memory: one compares the mirrors in
 * flight, the other asks the driver when their work has finished. They are apart because a driver
 * call can block behind the very kernel that is waiting for the comparison. Between them they
 * notice a running kernel and the host exchanging data. LOCK_SWEEP guards their start and sleep.
 */
#ifndef PINSHIM_MIRROR_SWEEP_H
#define PINSHIM_MIRROR_SWEEP_H

#include <stdbool.h>

/* False if the threads cannot be started. */
bool sweep_start(void);
/* Call after a push. It costs one load unless they have been idle for a while. */
void sweep_wake(void);

#endif
