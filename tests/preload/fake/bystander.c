/* A library that is not the driver, with names that look like the driver's. */
#include <dlfcn.h>
#include <stddef.h>

int cudnnCreate(void)
{
    return 41;
}

int cuMemHostRegister_v2_like(void)
{
    return 42;
}

int cuMemHostUnregister(void *start)
{
    return start ? 43 : 44;
}

/* The volatile result keeps this from being a tail call, which would change dlsym's caller. */
void *bystander_lookup(void *handle, const char *name)
{
    void *volatile found = dlsym(handle, name);
    return found;
}
