/* Names and descriptions of result codes. No state. */
#ifndef PINSHIM_BOARD_SIM_ERROR_TEXT_H
#define PINSHIM_BOARD_SIM_ERROR_TEXT_H

#include "board/sim/call.h"

CUresult error_text(CUresult code, const char **text, bool describe);

#endif
