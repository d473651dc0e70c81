/*
 * Reads and sets the system call in a stopped thread's registers. All that differs between our
 * processors about that is here. Only a pause's helper calls this.
 */
#ifndef PINSHIM_OS_PAUSE_SYSTEM_CALL_H
#define PINSHIM_OS_PAUSE_SYSTEM_CALL_H

#include "os/basics.h"

#include <sys/types.h>

enum {
    /* The oldest headers that we build with lack these. */
    CALL_IO_URING_ENTER = 426,
    CALL_EPOLL_PWAIT2 = 441,
    /* A result that the kernel turns into a new call, or into EINTR if a handler runs. */
    RESTART_UNLESS_HANDLED = -514
};

struct stopped_thread {
    pid_t process, thread;
    int signal;       /* that it takes next, or 0 */
    int *main_signal; /* the same of the main thread, if that is another and has stopped too */
};

struct system_call {
    long number, result;
    uintptr_t arguments[6];
    uintptr_t next_instruction, stack;
    bool will_restart; /* the kernel makes it again by itself, and there is no result */
    bool only_waits;   /* made with a stop pending, it neither hangs nor does half of its work */
};

/* False if the thread is not at a system call. */
bool system_call_read(pid_t thread, struct system_call *call);
/* For a call that has a result. Until this is true, its first argument is unknown. */
bool system_call_confirm(struct stopped_thread stopped, struct system_call *call);
/* Whether restart_stub.S can return to the call's next instruction with nothing disturbed. */
bool system_call_allows_detour(pid_t thread, const struct system_call *call);

/*
 * Has the thread make this call, unless a signal handler runs first: that interrupts it. The thread
 * stays stopped, but the signal that it takes next may change, and the main thread's too.
 */
void system_call_repeat(struct stopped_thread *stopped, const struct system_call *call);
/* Has the thread go on as if this call had just given its result. */
void system_call_finish(pid_t thread, const struct system_call *call);

#endif
