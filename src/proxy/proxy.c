#include "proxy/proxy.h"

#include "os/symbols.h"
#include "shim/gpu/driver.h"
#include "shim/interpose/forms.h"

/* A child may keep the library path and lose the preload. It then gets the driver as it is. */
#pragma weak pinshim_proxy_wrap
#pragma weak pinshim_proxy_loaded

__attribute__((visibility("default"))) void SYMBOLS_OF_A_PROXY(void);
void SYMBOLS_OF_A_PROXY(void)
{
}

static void *resolve(const char *symbol)
{
    return pinshim_proxy_wrap ? pinshim_proxy_wrap(symbol)
                              : symbols_in_library(DRIVER_LIBRARY, symbol);
}

/* Indirect functions, so that a lookup of a call that the driver lacks still finds nothing. */
#define INDIRECT(base, row, symbol, version, per_thread, types)       \
    __attribute__((used)) static void (*resolve_##symbol(void))(void) \
    {                                                                 \
        return (void (*)(void))resolve(#symbol);                      \
    }                                                                 \
    __attribute__((visibility("default"), ifunc("resolve_" #symbol))) void symbol(void);
#define EXPANDED(...) INDIRECT(__VA_ARGS__)
#define HOOK(base, suffix, version, form, when, types, ...) \
    FORMS(EXPANDED, base, suffix, version, form, types)
#define RUNTIME(...)
#include "shim/interpose/hooks.def"

__attribute__((constructor)) static void loaded(void)
{
    if (pinshim_proxy_loaded)
        pinshim_proxy_loaded();
}
