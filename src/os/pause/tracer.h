/* The helper's side of a pause: stops each thread, and lets it go on. */
#ifndef PINSHIM_OS_PAUSE_TRACER_H
#define PINSHIM_OS_PAUSE_TRACER_H

#include "os/pause/pause.h"

#include <sys/types.h>

struct tracee {
    pid_t thread;
    int signal; /* that it was about to take */
    bool stopped, slow;
};

struct pause {
    pid_t process, caller;
    char folder[32];   /* in /proc, that lists the threads */
    uint64_t patience; /* how long to wait for a thread that does not stop, in nanoseconds */
    uint64_t work_until;
    size_t count;
    struct tracee tracees[8192];
};

enum stop_result {
    STOP_DONE,
    STOP_FORBIDDEN,
    STOP_TIMED_OUT,
    STOP_HUNG,
    STOP_KILLED,
    STOP_WOULD_FAIL_REQUEST,
    STOP_FAILED
};

/* SIGCHLD must be blocked, and not ignored. Call tracer_release afterwards, whatever the result. */
enum stop_result tracer_stop_all(struct pause *pause);
/* The threads go on when the helper exits, which it must do next. */
void tracer_release(struct pause *pause);

/* How many threads the process has, or 0 if /proc does not say. */
size_t tracer_count_threads(const struct pause *pause);

#endif
