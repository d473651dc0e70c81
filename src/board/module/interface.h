/*
 * The calls of the kernel module that models nvmap, for the module and for its users. It is
 * loaded only in test guests.
 */
#ifndef PINSHIM_BOARD_MODULE_INTERFACE_H
#define PINSHIM_BOARD_MODULE_INTERFACE_H

#include <linux/ioctl.h>

#define NVMAP_MODEL_NAME "pinshim-nvmap"
#define NVMAP_MODEL_DEVICE "/dev/" NVMAP_MODEL_NAME

/* On the device. Takes a size, and returns the descriptor of a new zeroed buffer. */
#define NVMAP_MODEL_CREATE _IO('N', 0xf0)
/* On a buffer. Takes the mode of the mappings that are made from now on. */
#define NVMAP_MODEL_SET_MODE _IO('N', 0xf1)
/* On a buffer. Returns how many exclusive stores its watched mappings have seen. */
#define NVMAP_MODEL_COUNT_EXCLUSIVES _IO('N', 0xf2)

enum nvmap_model_mode {
    NVMAP_MODEL_WRITE_COMBINED, /* as a buffer starts */
    NVMAP_MODEL_UNCACHED,       /* Device memory, where an unaligned access is a SIGBUS */
    NVMAP_MODEL_WATCHED,        /* the instruction of each page's first store is looked at */
};

#endif
