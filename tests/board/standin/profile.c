/*
 * With this in place of the board settings, the simulated driver is always a desktop, and the
 * launcher takes it for a real driver. The model can then be tested over it without a GPU.
 */
#include "board/common/profile.h"

struct profile board = {.name = "stand-in", .major = 8, .minor = 6, .devices = 1};

bool profile_load(void)
{
    return true;
}
