/*
 * Steps that must succeed. A failure says which step and why on stderr, and ends the process with
 * status 1, so these suit a program or a child process that has one job. No state, so no lock.
 */
#ifndef PINSHIM_CLI_REQUIRE_H
#define PINSHIM_CLI_REQUIRE_H

#include "cli/buffer.h"
#include "cli/kernels.h"

__attribute__((noreturn, format(printf, 1, 2))) void give_up(const char *format, ...);

void require_success(CUresult result, const char *step);

/* REQUIRE_CU(MemAlloc, &pointer, size) */
#define REQUIRE_CU(call, ...) require_success(cu.call(__VA_ARGS__), "cu" #call)

#define REQUIRE_LAUNCH(...) require_success(kernel_launch(__VA_ARGS__), "cuLaunchKernel")

/* Makes device 0's primary context current, and loads the kernels into it. */
CUcontext require_gpu(struct kernels *kernels);

/* A buffer that holds the pattern. */
struct buffer require_buffer(size_t size, enum buffer_shape shape, uint32_t seed);

void require_pattern(const struct buffer *buffer, uint32_t seed, const char *when);

CUdeviceptr require_device_pointer(void *host);

#endif
