/*
 * Two background threads for programs that poll mirrored memory: one compares the mirrors in GPU
 * use, the other asks the driver when their work has finished. They are apart because a driver
 * call can block behind the very kernel that is waiting for the comparison. Both sleep while no
 * work is under way. LOCK_SWEEP guards their start and sleep.
 */
#ifndef PINSHIM_MIRROR_SWEEP_H
#define PINSHIM_MIRROR_SWEEP_H

#include <stdbool.h>

/* If the threads cannot be started, only programs that poll lose anything. */
void sweep_start(void);
/* Call after a push. It costs one load unless they are asleep. */
void sweep_wake(void);

#endif
