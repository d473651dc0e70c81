#include "plugin.h"

#include <dlfcn.h>
#include <signal.h>

CUresult cuMemHostRegister_v2(void *start, size_t size, unsigned flags);
CUresult cuMemsetD32_v2(CUdeviceptr words, unsigned value, size_t count);
CUresult cuCtxSynchronize(void);

#if LINKED
#define CALL(name, suffix, version) name##suffix
#else
/* As a static runtime does. */
static void *look_up(const char *name, const char *symbol, int version)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *function = NULL;
    CUresult (*get)(const char *, void **, int, uint64_t) = dlsym(driver, "cuGetProcAddress");

    return get && !get(name, &function, version, 0) ? function : dlsym(driver, symbol);
}
#define CALL(name, suffix, version) \
    ((__typeof__(name##suffix) *)look_up(#name, #name #suffix, version))
#endif

static CUresult pin(void *start, size_t size, unsigned flags)
{
    return CALL(cuMemHostRegister, _v2, 6050)(start, size, flags);
}

static CUresult fill(CUdeviceptr words, unsigned value, size_t count)
{
    CUresult result = CALL(cuMemsetD32, _v2, 3020)(words, value, count);

    return result ? result : CALL(cuCtxSynchronize, , 2000)();
}

static void *find(void *library, const char *name)
{
    return dlsym(library, name);
}

static int close_library(void *library)
{
    return dlclose(library);
}

const struct plugin plugin = {pin, fill, find, close_library, (void *)sigaction};
