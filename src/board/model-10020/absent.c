/*
 * Hides the real driver's calls that came after CUDA 10.2. A lookup that missed here would go on to
 * the real library, so each is defined, as an indirect function that resolves to NULL.
 *
 * cuDriverGetVersion stays the real one: a runtime checks it against the driver's private tables.
 */
#include "board/common/util.h"

__attribute__((used)) static void (*nothing(void))(void)
{
    return NULL;
}

#define OLD(symbol)
#define NEW(symbol) EXPORT void symbol(void) __attribute__((ifunc("nothing")));

#define CALL(since, name, suffix, ...) since(name##suffix)
#define PTDS(since, name, suffix, ...) since(name##suffix) since(name##suffix##_ptds)
#define PTSZ(since, name, suffix, ...) since(name##suffix) since(name##suffix##_ptsz)
#define MISSING CALL
#define MISSING_PTSZ PTSZ

#include "board/sim/calls.def"
