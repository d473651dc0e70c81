/*
 * What CUDA hands work over to: OpenGL, EGL, or the other end of a semaphore or of a shared event.
 * Only the order is simulated, for a test that plays that side. Guarded by sim_lock.
 */
#ifndef PINSHIM_BOARD_SIM_PEER_H
#define PINSHIM_BOARD_SIM_PEER_H

#include "board/control.h"
#include "board/sim/step.h"

extern struct board_peer played_peer;

/* A signal or a wait, as a graph's node of that type. Not simulated if no test plays the peer. */
CUresult peer_step(struct step *step, int type, CUevent event);
/* The same in a stream, or in its capture. */
CUresult peer_meet(CUstream stream, bool signals);

#endif
