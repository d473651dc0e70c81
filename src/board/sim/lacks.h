/* Says what is not simulated. Under sim_lock. */
#ifndef PINSHIM_BOARD_SIM_LACKS_H
#define PINSHIM_BOARD_SIM_LACKS_H

#include "board/control.h"
#include "board/sim/call.h"

/* Each gives NOT_SIMULATED, and speaks on standard error the first time. */
CUresult lacks_runtime(void);
CUresult lacks_real_kernels(void);
/* The call in progress: all of it for a `part` of NULL, or something such as "edge data". */
CUresult lacks_call(const char *part);

#endif
