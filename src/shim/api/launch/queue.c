/* Work that can reach any byte whose device address the program has. */
#include "shim/api/api.h"

CUresult api_launch(struct call *call, CUstream stream)
{
    return call_queue(call, stream, WORK_KERNEL);
}
