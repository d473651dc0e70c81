/*
 * Turns calls.def and missing.def into the exported functions and the table behind
 * cuGetProcAddress. It is built once for each API_VERSION, which hides the later rows.
 */
#include "board/common/profile.h"
#include "board/sim/array.h"
#include "board/sim/capture.h"
#include "board/sim/context.h"
#include "board/sim/device.h"
#include "board/sim/error_text.h"
#include "board/sim/event.h"
#include "board/sim/exec.h"
#include "board/sim/lacks.h"
#include "board/sim/launch.h"
#include "board/sim/memory.h"
#include "board/sim/module.h"
#include "board/sim/node.h"
#include "board/sim/peer.h"
#include "board/sim/texture.h"
#include "board/sim/transfer.h"

const int api_version = API_VERSION;

#define UNUSED __attribute__((unused))

/* A row's `since` is OLD up to CUDA 10.2 and NEW after it. */
#define OLD(...) __VA_ARGS__
#if API_VERSION > 10020
#define NEW(...) __VA_ARGS__
#else
#define NEW(...)
#endif

/* Per-thread default streams came with CUDA 7. */
#define PER_THREAD_SINCE(version) ((version) > 7000 ? (version) : 7000)

#define CALL(since, name, suffix, version, ...) \
    since(FORM(name, name##suffix, version, false, __VA_ARGS__))
#define TWO_FORMS(ending, since, name, suffix, version, ...) \
    CALL(since, name, suffix, version, __VA_ARGS__)          \
    since(FORM(name, name##suffix##ending, PER_THREAD_SINCE(version), true, __VA_ARGS__))
#define PTDS(...) TWO_FORMS(_ptds, __VA_ARGS__)
#define PTSZ(...) TWO_FORMS(_ptsz, __VA_ARGS__)
#define MISSING(...) CALL(__VA_ARGS__, ANY, (void), lacks_call(NULL))
#define MISSING_PTSZ(...) PTSZ(__VA_ARGS__, ANY, (void), lacks_call(NULL))

enum row {
#define FORM(name, symbol, ...) ROW_##symbol,
#include "board/sim/calls.def"
#undef FORM
};

#define FORM(name, symbol, version, per_thread, needs, parameters, body) \
    EXPORT CUresult symbol parameters                                    \
    {                                                                    \
        CUresult refusal = call_enter(&calls[ROW_##symbol]);             \
        return refusal ? refusal : call_leave(body);                     \
    }
#include "board/sim/calls.def"
#undef FORM

struct call calls[] = {
#define FORM(name, symbol, version, per_thread, needs, ...) \
    {#name, version, per_thread, false, needs, (void (*)(void))(symbol), 0},
#include "board/sim/calls.def"
#undef FORM
};

const size_t call_count = COUNT_OF(calls);
