/* The kernel module that models nvmap (src/board/module), as the drivers use it. No state. */
#ifndef PINSHIM_BOARD_NVMAP_H
#define PINSHIM_BOARD_NVMAP_H

#include <fcntl.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "board/module/interface.h"

static inline bool nvmap_is_loaded(void)
{
    return access(NVMAP_MODEL_DEVICE, R_OK | W_OK) == 0;
}

/* The descriptor of a new buffer, or -1. */
static inline int nvmap_create(size_t size)
{
    int device = open(NVMAP_MODEL_DEVICE, O_RDWR | O_CLOEXEC);
    if (device < 0)
        return -1;
    int buffer = ioctl(device, NVMAP_MODEL_CREATE, size);
    close(device);
    return buffer;
}

#endif
