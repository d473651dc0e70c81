/*
 * The kernels of the tools and tests, as PTX that every driver from CUDA 10.2 on compiles.
 * The simulated driver finds its own version of each by name. No state is kept here, so no lock.
 *
 * But for add_span's, every parameter has 64 bits. Every kernel works with any grid.
 */
#ifndef PINSHIM_CLI_KERNELS_H
#define PINSHIM_CLI_KERNELS_H

#include "cli/client.h"

#define KERNEL_MAX_ARGUMENTS 5
#define KERNEL_TIMED_OUT 0xDEADDEADu

/* The kernels of one context. */
struct kernels {
    CUmodule module;

    /* (dst, count, value, step): dst[i] = value + i * step */
    CUfunction fill_u32;
    /* The same with six more parameters, which it ignores. */
    CUfunction fill_u32_wide;
    /* (dst, src, count, value): dst[i] = src[i] + value; dst may be src */
    CUfunction add_u32;
    /* (dst, a, b, count): dst[i] = a[i] + b[i] */
    CUfunction sum_u32;
    /* (dst, src, count, stride, value): dst[i * stride] = src[i * stride] + value */
    CUfunction add_u8;
    /* (u8 a, struct {begin, end}, u16 b, u32 c): adds a + b + c to each u32 of the span */
    CUfunction add_span;

    /* The rest talk to the CPU while they run. Only the grid's first thread takes part. */

    /* (flag, value, result, reply, deadline_ns): once *flag == value, *result = reply; if that
     * takes longer than deadline_ns, *result = KERNEL_TIMED_OUT */
    CUfunction wait_u32;
    /* (dst, first, last, pause_ns): stores first..last into *dst in turn */
    CUfunction count_u32;
    /* (word, last, torn, deadline_ns): reads *word until it is last or deadline_ns have passed;
     * *torn = how often it was lower than the read before */
    CUfunction watch_u32;
};

extern const char kernels_ptx[];

/* Loads the module into the current context. */
CUresult kernels_load(struct kernels *kernels);

/* The arguments of one launch, for the launch calls that kernel_launch() does not cover. */
struct kernel_arguments {
    uint64_t values[KERNEL_MAX_ARGUMENTS];
    void *pointers[KERNEL_MAX_ARGUMENTS];
};

/* Points arguments->pointers at arguments->values, and returns it as `kernelParams`. */
void **kernel_parameters(struct kernel_arguments *arguments);

CUresult kernel_launch_with(const struct client_calls *calls, CUfunction kernel, CUstream stream,
                            struct kernel_arguments *arguments);

/* Launches add_span, with `value` divided among its three numbers. */
CUresult kernel_add_span(const struct kernels *kernels, CUstream stream, CUdeviceptr begin,
                         CUdeviceptr end, uint32_t value);

/* kernel_launch(kernels.add_u32, stream, dst, src, count, 1) */
#define kernel_launch(kernel, stream, ...) \
    kernel_launch_with(&cu, kernel, stream, &(struct kernel_arguments){.values = {__VA_ARGS__}})

#endif
