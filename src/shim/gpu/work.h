/*
 * Knows which streams may still have GPU work that can touch rescued memory.
 * One lock guards the list, and is never held across a driver call. A second is held while
 * streams are queried, so that none is destroyed meanwhile; it comes first.
 */
#ifndef PINSHIM_GPU_WORK_H
#define PINSHIM_GPU_WORK_H

#include "shim/gpu/stream.h"

/*
 * Whether launches are followed. That starts before anything is rescued, wherever a mirror could
 * come to exist: a kernel that is already running can be handed the address later.
 */
bool work_is_followed(void);
void work_follow(void);

/* Brackets a call that queues work. `work_begin` gives NULL if memory ran out. */
struct lane *work_begin(CUstream stream);
void work_end(struct lane *lane, bool queued, bool watched);
bool work_is_pending(void);

/* Read the clock before a wait: only work that was queued by then is known to have finished. */
uint64_t work_clock(void);
void work_stream_finished(CUstream stream, uint64_t clock);
void work_context_finished(CUcontext context, uint64_t clock);
/* Asks the driver which streams have finished. Never waits for the GPU. */
void work_poll(void);
/* Waits for everything in the context, and for followed work in every other. */
CUresult work_drain(CUcontext context);

/*
 * A kernel holds no range, so launches pass a gate instead, which is shut while ranges are
 * suspended. It comes before both locks. Either way through it ends with work_leave_gate.
 */
void work_launching(void);
void work_hold_launches(void);
void work_leave_gate(void);

void work_stream_destroying(CUstream stream);
/* No stream is queried between these two, which bracket the end of a context. */
void work_pause_polling(void);
void work_resume_polling(void);
/* Call while polling is paused. NULL stands for every context. */
void work_forget_context(CUcontext context);
void work_stop_polling(void);
void work_forked(void);

#endif
