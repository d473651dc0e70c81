/* One rescue by each way that a client finds the driver. This program is linked to it. */
#include "fakes.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

CUresult cuDeviceGetAttribute(int *, int, CUdevice);
CUresult cuMemHostRegister(void *, size_t, unsigned);
CUresult cuMemHostRegister_v2(void *, size_t, unsigned);
CUresult cuMemHostUnregister(void *);
CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *, void *, unsigned);
CUresult cuMemcpyDtoHAsync_v2(void *, CUdeviceptr, size_t, CUstream);
CUresult cuMemsetD8Async(CUdeviceptr, unsigned char, size_t, CUstream);
CUresult cuStreamSynchronize(CUstream);

struct call {
    const char *name, *suffix;
    int version, per_thread_version;
    void *linked;
};

static const struct call attribute = {"cuDeviceGetAttribute", "", 2000, 0, cuDeviceGetAttribute};
static const struct call pin = {"cuMemHostRegister", "_v2", 6050, 0, cuMemHostRegister_v2};
static const struct call old_pin = {"cuMemHostRegister", "", 4000, 0, cuMemHostRegister};
static const struct call unpin = {"cuMemHostUnregister", "", 4000, 0, cuMemHostUnregister};
static const struct call pointer = {"cuMemHostGetDevicePointer", "_v2", 3020, 0,
                                    cuMemHostGetDevicePointer_v2};
static const struct call download = {"cuMemcpyDtoHAsync", "_v2", 3020, 7000, cuMemcpyDtoHAsync_v2};
static const struct call fill = {"cuMemsetD8Async", "", 3020, 7000, cuMemsetD8Async};
static const struct call finish = {"cuStreamSynchronize", "", 2000, 7000, cuStreamSynchronize};

struct finder {
    void *(*find)(const struct finder *, const struct call *);
    void *handle;
    /* cuGetProcAddress in either form: the older one ignores a fifth argument. */
    CUresult (*lookup)(const char *, void **, int, uint64_t, int *);
    /* 0 asks for each call at its own version, as cudart does. */
    int version;
    bool per_thread;
};

static void *by_linking(const struct finder *finder, const struct call *call)
{
    (void)finder;
    return call->linked;
}

static void *by_dlsym(const struct finder *finder, const struct call *call)
{
    char name[64];
    snprintf(name, sizeof name, "%s%s%s", call->name, call->suffix,
             finder->per_thread && call->per_thread_version ? "_ptsz" : "");
    return symbol(finder->handle, name);
}

static void *by_proc_address(const struct finder *finder, const struct call *call)
{
    bool per_thread = finder->per_thread && call->per_thread_version;
    int version = per_thread ? call->per_thread_version : call->version;
    void *function = NULL;
    EXPECT_OK(finder->lookup(call->name, &function, finder->version ? finder->version : version,
                             per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0, NULL));
    if (!function)
        abort();
    return function;
}

#define FIND(member, call) ((__typeof__(cu.member))finder->find(finder, &(call)))

/* The range is unaligned, so that each call has a mirrored edge or a seam to get wrong. */
static void expect_rescue_by(const struct finder *finder, const struct call *host_register)
{
    size_t size = 4 * MIB + 100;
    uint8_t *bytes = pages_map_like_numpy(size + 16) + 16, *wanted = pages_map(size);
    CUdeviceptr source = fixture_device_memory(size), device = 0;
    pattern_fill(wanted, size, 1);
    EXPECT_OK(cu.MemcpyHtoD(source, wanted, size));
    EXPECT_OK(cu.CtxSynchronize());

    int supported = 0;
    EXPECT_OK(FIND(DeviceGetAttribute, attribute)(&supported,
                                                  CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 0));
    EXPECT_EQ(supported, 1);
    EXPECT_OK(FIND(MemHostRegister, *host_register)(bytes, size, 0));
    EXPECT_OK(FIND(MemcpyDtoHAsync, download)(bytes, source, size, NULL));
    EXPECT_OK(FIND(StreamSynchronize, finish)(NULL));
    EXPECT_BYTES(bytes, wanted, size);

    EXPECT_OK(FIND(MemHostGetDevicePointer, pointer)(&device, bytes, 0));
    EXPECT_OK(FIND(MemsetD8Async, fill)(device, 7, size, NULL));
    EXPECT_OK(FIND(StreamSynchronize, finish)(NULL));
    memset(wanted, 7, size);
    EXPECT_BYTES(bytes, wanted, size);
    EXPECT_OK(FIND(MemHostUnregister, unpin)(bytes));
}

static void expect_rescue(struct finder finder)
{
    fixture_context();
    expect_rescue_by(&finder, &pin);
    finder.per_thread = true;
    expect_rescue_by(&finder, &old_pin);
}

static void *driver_handle(void)
{
    fixture_driver();
    return client_handle();
}

static void *proc_address(const char *name)
{
    void *function = dlsym(driver_handle(), name);
    if (!function)
        test_skip("the driver lacks this form of cuGetProcAddress");
    return function;
}

static void *proc_address_from_itself(const char *name, int version)
{
    struct finder first = {.lookup = proc_address(name), .version = version};
    return by_proc_address(&first, &(struct call){.name = "cuGetProcAddress"});
}

TEST(linked)
{
    expect_rescue((struct finder){.find = by_linking});
}

TEST(dlsym_on_the_drivers_handle)
{
    expect_rescue((struct finder){.find = by_dlsym, .handle = driver_handle()});
}

TEST(dlsym_default)
{
    expect_rescue((struct finder){.find = by_dlsym, .handle = RTLD_DEFAULT});
}

TEST(dlsym_next)
{
    expect_rescue((struct finder){.find = by_dlsym, .handle = RTLD_NEXT});
}

TEST(proc_address_at_a_builds_version)
{
    expect_rescue((struct finder){
        .find = by_proc_address, .lookup = proc_address("cuGetProcAddress"), .version = 11040});
    expect_rescue((struct finder){
        .find = by_proc_address, .lookup = proc_address("cuGetProcAddress_v2"), .version = 12000});
}

TEST(proc_address_as_cudart_11_uses_it)
{
    expect_rescue((struct finder){.find = by_proc_address,
                                  .lookup = proc_address_from_itself("cuGetProcAddress", 11030)});
}

TEST(proc_address_as_cudart_12_uses_it)
{
    for (int version = 11030; version <= 12000; version += 970)
        expect_rescue(
            (struct finder){.find = by_proc_address,
                            .lookup = proc_address_from_itself("cuGetProcAddress_v2", version)});
}

/* Only linked calls: these are the first that the shim sees, so it has yet to find the driver. */
TEST_ALONE(linked_calls_keep_errno_and_dlerror)
{
    CUresult cuInit(unsigned), cuCtxCreate_v2(CUcontext *, unsigned, CUdevice);
    CUcontext context;
    uint8_t *bytes = pages_map(MIB);
    EXPECT_OK(cuInit(0));
    EXPECT_OK(cuCtxCreate_v2(&context, 0, 0));
    /* A real driver changes both by itself. */
    if (!dlsym(RTLD_DEFAULT, "pinshim_board_count"))
        test_skip("needs the simulated driver");

    EXPECT(dlsym(RTLD_DEFAULT, "no_such_name") == NULL);
    errno = EDOM;
    EXPECT_OK(cuMemHostRegister_v2(bytes + 1, MIB - 2, CU_MEMHOSTREGISTER_DEVICEMAP));
    EXPECT_OK(cuStreamSynchronize(NULL));
    EXPECT_OK(cuMemHostUnregister(bytes + 1));
    EXPECT_EQ(errno, EDOM);
    EXPECT_TEXT(dlerror(), "no_such_name");
}
