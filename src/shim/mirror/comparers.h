/*
 * Threads that share a large comparison with its caller, since one core cannot use a machine's
 * memory bandwidth. They start at the first such comparison. LOCK_COMPARERS guards the one under
 * way.
 */
#ifndef PINSHIM_MIRROR_COMPARERS_H
#define PINSHIM_MIRROR_COMPARERS_H

#include "shim/mirror/twin.h"

/*
 * Within a fault scope. False if the pass is not worth sharing, the threads have another, or it met
 * a fault: the caller then makes it alone.
 */
bool comparers_share(struct twin_pass *pass);

#endif
