/*
 * Loads the CUDA driver as an ordinary client does, with dlopen and dlsym, so that the tools and
 * tests build without a CUDA toolkit. client_load() fills the tables once, under its own lock;
 * they do not change afterwards.
 */
#ifndef PINSHIM_CLI_CLIENT_H
#define PINSHIM_CLI_CLIENT_H

#include <stdbool.h>

#include "cli/client_calls.h"
#include "shim/gpu/abi.h"

/* The first version of CUDA_KERNEL_NODE_PARAMS, which every driver with graphs accepts. */
struct client_kernel_node {
    CUfunction func;
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    void **kernelParams;
    void **extra;
};

/* A member is NULL where the driver lacks the call. */
struct client_calls {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator takes no more of them */
#define CLIENT_MEMBER(name, form, parameters) CUresult(*name) parameters;
    CLIENT_CALLS(CLIENT_MEMBER)
#undef CLIENT_MEMBER
};

extern struct client_calls cu;

/* The _ptds and _ptsz forms, and the plain one for a call that has neither. */
extern struct client_calls cu_per_thread;

/* False if there is no driver; client_load_error() then says why. Does not call cuInit. */
bool client_load(void);
const char *client_load_error(void);

/* The driver's dlopen handle, for symbols that have no row. */
void *client_handle(void);

/* Loads the driver, initialises it, and makes device 0's primary context current. */
CUresult client_start(CUcontext *context_or_null);

/* "CUDA_ERROR_NOT_SUPPORTED" and so on; never NULL. */
const char *client_error_name(CUresult result);

/* An attribute of device 0, or -1 if the driver does not know it. */
int client_attribute(int attribute);

static inline CUdeviceptr client_address(const volatile void *pointer)
{
    return (CUdeviceptr)(uintptr_t)pointer;
}

#endif
