#include "board/sim/lacks.h"

#include <stdarg.h>
#include <stdio.h>

#define USE_A_GPU \
    "On a machine with an NVIDIA GPU, use --board without --simulate, which runs any program."

__attribute__((format(printf, 2, 3))) static CUresult say_once(bool *said, const char *format, ...)
{
    char what[160];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    if (!*said)
        (void)fprintf(stderr,
                      "pinshim: the simulator does not simulate %s. The error %d that follows is "
                      "its own, not the board's. " USE_A_GPU "\n",
                      what, NOT_SIMULATED);
    *said = true;
    return NOT_SIMULATED;
}

CUresult lacks_runtime(void)
{
    static bool said;
    return say_once(&said, "the CUDA runtime (cudart), only the driver API");
}

CUresult lacks_real_kernels(void)
{
    static bool said;
    return say_once(&said, "real kernels, only those of pinshim's own tools");
}

CUresult lacks_call(const char *part)
{
    struct call *call = call_in_progress;
    return say_once(&call->lack_told, "%s%s%s", part ? part : "", part ? " in " : "", call->name);
}
