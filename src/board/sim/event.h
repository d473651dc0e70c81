/* Events. Guarded by sim_lock. */
#ifndef PINSHIM_BOARD_SIM_EVENT_H
#define PINSHIM_BOARD_SIM_EVENT_H

#include "board/sim/call.h"

CUresult event_create(CUevent *result, unsigned flags);
CUresult event_export(CUipcEventHandle *handle, CUevent event);
CUresult event_import(CUevent *result, const CUipcEventHandle *handle);
CUresult event_record(CUevent event, CUstream stream, unsigned flags);
CUresult event_query(CUevent event);
CUresult event_synchronize(CUevent event);
CUresult event_elapsed(float *milliseconds, CUevent start, CUevent end);
CUresult event_await(CUstream stream, CUevent event, unsigned flags);
/* A record after all of a context's work so far, or a wait before all of its later work. */
CUresult event_in_context(CUcontext context, CUevent event, bool wait);

/* An event of the peer's. */
CUresult event_from_egl(CUevent *result);
bool event_is_shared(CUevent event);

#endif
