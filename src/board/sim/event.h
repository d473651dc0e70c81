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

#endif
