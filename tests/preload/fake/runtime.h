/*
 * A libcudart in miniature, over whichever libcuda.so.1 the loader finds. Like the real one, it
 * keeps each thread's latest error until cudaGetLastError. Set its style before any other call.
 */
#ifndef PINSHIM_TEST_FAKE_RUNTIME_H
#define PINSHIM_TEST_FAKE_RUNTIME_H

#include <stddef.h>

enum runtime_style {
    /* cudart 10.2 */
    RUNTIME_USES_DLSYM,
    /* cudart 12 and 13 */
    RUNTIME_USES_PROC_ADDRESS,
    /* What Tegra's may do: the three cudaHost* calls fail without reaching the driver. */
    RUNTIME_REFUSES,
};

enum {
    RUNTIME_INVALID_DEVICE = 101,
};

void runtime_set_style(enum runtime_style style);
/* How many calls of any kind this copy of the runtime has had. */
int runtime_call_count(void);

int cudaSetDevice(int device);
int cudaFree(void *memory);
int cudaGetLastError(void);
int cudaPeekAtLastError(void);
int cudaHostRegister(void *host, size_t size, unsigned flags);
int cudaHostUnregister(void *host);
int cudaHostGetDevicePointer(void **device, void *host, unsigned flags);

/* What a library that is linked to a runtime reaches when it makes these calls. */
struct runtime_user {
    void (*set_style)(enum runtime_style);
    int (*call_count)(void);
    int (*set_device)(int);
    int (*get_last_error)(void);
    int (*host_register)(void *, size_t, unsigned);
    int (*host_register_by_tail_call)(void *, size_t, unsigned);
    int (*host_unregister)(void *);
    int (*get_device_pointer)(void **, void *, unsigned);
};

#endif
