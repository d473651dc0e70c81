/*
 * Threads that share a large comparison with its caller, since one core cannot use a machine's
 * memory bandwidth. They start at the first such comparison. LOCK_COMPARERS guards the one under
 * way; callers take turns by LOCK_MIRRORS.
 */
#ifndef PINSHIM_MIRROR_COMPARERS_H
#define PINSHIM_MIRROR_COMPARERS_H

#include "shim/mirror/twin.h"

/*
 * Within a fault scope. False if the pass is not worth sharing or met a fault: the caller then
 * makes it alone, which repeats nothing that was done.
 */
bool comparers_share(struct twin_pass *pass);

#endif
