/*
 * Hides a pause from a thread that was in a system call. The kernel restarts most calls itself, but
 * some fail with EINTR, some would begin their timeout anew, and some return with part of their
 * bytes moved. Only a pause's helper calls this.
 *
 * A call that must go on with other arguments is made from restart_stub.S, which then gives the
 * thread its own back. They wait on its stack, so a later pause knows the call again.
 */
#ifndef PINSHIM_OS_PAUSE_RESTART_H
#define PINSHIM_OS_PAUSE_RESTART_H

/* What the stub knows of a `struct detour`. */
#define DETOUR_ARGUMENTS 0
#define DETOUR_RETURN 48
#define DETOUR_STACK 56
#define DETOUR_DONE 64

#ifndef __ASSEMBLER__
#include "os/pause/system_call.h"

void restart_interrupted_call(struct stopped_thread *stopped);
#endif

#endif
