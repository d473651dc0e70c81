#include "cli/client.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* Which exported symbol a row of CLIENT_CALLS stands for. */
enum form {
    AS_NAMED, /* cuName */
    V1,       /* cuName, for the member Name_v1 */
    V2,       /* cuName_v2 */
    V2_OR_V1, /* one signature, and CUDA 10.2 has only the older symbol */
};

struct client_calls cu;
struct client_calls cu_per_thread;

static void *driver;
static char load_error[256] = "the driver has not been loaded";

static void *find_symbol(const char *member, enum form form, const char *stream_suffix)
{
    char symbol[96];
    int length = (int)(strlen(member) - (form == V1 ? strlen("_v1") : 0));
    const char *version = form == V2 || form == V2_OR_V1 ? "_v2" : "";

    snprintf(symbol, sizeof symbol, "cu%.*s%s%s", length, member, version, stream_suffix);
    return dlsym(driver, symbol);
}

static void bind_call(const char *member, enum form form, void *plain_slot, void *per_thread_slot)
{
    if (form == V2_OR_V1 && !find_symbol(member, form, ""))
        form = AS_NAMED;

    void *plain = find_symbol(member, form, "");
    void *per_thread = find_symbol(member, form, "_ptds");
    if (!per_thread)
        per_thread = find_symbol(member, form, "_ptsz");
    if (!per_thread)
        per_thread = plain;
    memcpy(plain_slot, (void *)&plain, sizeof plain);
    memcpy(per_thread_slot, (void *)&per_thread, sizeof per_thread);
}

static void load_once(void)
{
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) {
        snprintf(load_error, sizeof load_error, "%s", dlerror());
        return;
    }
#define BIND(name, form, parameters) \
    bind_call(#name, form, (void *)&cu.name, (void *)&cu_per_thread.name);
    CLIENT_CALLS(BIND)
#undef BIND
    snprintf(load_error, sizeof load_error, "%s", cu.Init ? "" : "libcuda.so.1 has no cuInit");
}

bool client_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_once);
    return cu.Init != NULL;
}

const char *client_load_error(void)
{
    return load_error;
}

void *client_handle(void)
{
    return driver;
}

CUresult client_start(CUcontext *context_or_null)
{
    CUdevice device = 0;
    CUcontext context = NULL;

    if (!client_load())
        return CUDA_ERROR_NO_DEVICE;

    CUresult result = cu.Init(0);
    if (result == CUDA_SUCCESS)
        result = cu.DeviceGet(&device, 0);
    if (result == CUDA_SUCCESS)
        result = cu.DevicePrimaryCtxRetain(&context, device);
    if (result == CUDA_SUCCESS)
        result = cu.CtxSetCurrent(context);
    if (context_or_null)
        *context_or_null = context;
    return result;
}

const char *client_error_name(CUresult result)
{
    const char *name = NULL;

    if (!cu.GetErrorName || cu.GetErrorName(result, &name) != CUDA_SUCCESS || !name)
        return "an unknown error";
    return name;
}

int client_attribute(int attribute)
{
    int value = 0;

    return cu.DeviceGetAttribute(&value, attribute, 0) == CUDA_SUCCESS ? value : -1;
}
