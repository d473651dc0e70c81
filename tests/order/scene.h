/* What the cases of this folder share: frames in shared memory, the report, and held streams. */
#ifndef PINSHIM_ORDER_SCENE_H
#define PINSHIM_ORDER_SCENE_H

#include "../coherence/process.h"
#include "../coherence/work.h"

#define MAPPED CU_MEMHOSTREGISTER_DEVICEMAP
/* Large enough for its push to be queued, and to be shared among threads. */
#define FRAME (6 * MIB)

struct frame {
    uint32_t *words;
    CUdeviceptr device;
};
/* Shared memory, so mirrored whole. Its device address is asked for only with DEVICEMAP. */
struct frame frame_register(size_t size, unsigned flags);

/* A counter of the report, as of now. */
long long counter(const char *name);

/* The host functions that the shim has queued so far. */
long long host_steps(void);

/* Holds a stream on the GPU, with no host function, until the word is set or the case ends. */
uint32_t *stream_hold(CUstream stream);
/* The same for one more stream. */
void stream_hold_on(CUstream stream, uint32_t *word);
/* A thread that ends a hold which a call is wrongly waiting for, so that the case fails instead of
 * hanging; and the check that it did not have to, which ends the hold. */
void *release_at_last(void *hold);
void expect_still_held(uint32_t *hold, pthread_t releaser);

/* Launches a kernel that touches only the device's own memory. */
void launch_bystander(CUstream stream);

/* A thread that destroys the context. */
void *run_destroy(void *context);
/* A handler calls exit(0), wherever the process is then. */
void exit_by_signal_after(long microseconds);

#endif
