/*
 * The way into and out of every call, and the simulator's one lock. A call holds the lock from
 * call_enter to call_leave, except while it waits. The lock guards every module in this folder.
 */
#ifndef PINSHIM_BOARD_SIM_CALL_H
#define PINSHIM_BOARD_SIM_CALL_H

#include <pthread.h>
#include <stdbool.h>

#include "board/common/util.h"
#include "board/sim/abi.h"

/* What must hold before a call runs. */
enum needs {
    ANY = 0,
    INIT = 1,              /* cuInit was called, and this is no host callback */
    CTX = INIT | 2,        /* the thread has a live context with no fault */
    NO_CAPTURE = INIT | 4, /* no capture forbids the call */
};

struct call {
    const char *name; /* the base name */
    int version;
    bool per_thread, lack_told;
    unsigned needs;
    void (*function)(void);
    long long uses;
};

/* The table, which exports.c builds. */
extern struct call calls[];
extern const size_t call_count;
extern const int api_version;

extern pthread_mutex_t sim_lock;

/* The call that this thread is in. */
extern _Thread_local struct call *call_in_progress;

/* Takes the lock only if it succeeds. */
CUresult call_enter(struct call *call);
CUresult call_leave(CUresult result);

CUresult call_init(unsigned flags);
CUresult call_find(const char *name, void **function, int version, uint64_t flags, int *status);
CUresult call_find_v2(const char *name, void **function, int version, uint64_t flags, int *status);

/* Stores a result for the caller, who must have given a place for it. */
#define GIVE(place, value) ((place) ? (*(place) = (value), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE)

#endif
