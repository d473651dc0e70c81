#include "board/sim/device.h"

#include <stdio.h>
#include <string.h>

#include "board/common/profile.h"
#include "board/common/rules.h"

enum {
    ATTRIBUTE_PCI_BUS = 33,
    LAST_ATTRIBUTE = 147,
    UUID_SIZE = 16
};

/* By attribute number. Whatever is left out, the device does not have. */
static const int fixed_attributes[LAST_ATTRIBUTE + 1] = {
    [1] = 1024,       /* threads in a block */
    [2] = 1024,       /* block x */
    [3] = 1024,       /* block y */
    [4] = 64,         /* block z */
    [5] = INT32_MAX,  /* grid x */
    [6] = 65535,      /* grid y */
    [7] = 65535,      /* grid z */
    [8] = 49152,      /* shared memory of a block */
    [9] = 65536,      /* constant memory */
    [10] = 32,        /* warp size */
    [11] = INT32_MAX, /* pitch */
    [12] = 65536,     /* registers of a block */
    [13] = 1000000,   /* clock in kHz */
    [14] = 512,       /* texture alignment */
    [15] = 1,         /* copies overlap kernels */
    [16] = 2,         /* multiprocessors */
    [31] = 1,         /* concurrent kernels */
    [39] = 2048,      /* threads of a multiprocessor */
    [40] = 2,         /* copy engines */
    [51] = 32,        /* texture pitch alignment */
    [92] = 1,         /* stream memory operations, first form */
    [93] = 1,         /* their 64-bit forms */
    [94] = 1,         /* their NOR wait */
    [95] = 1,         /* cooperative launch */
    [96] = 1,         /* the same on several devices */
    [122] = 1,        /* 64-bit stream memory operations */
    [123] = 1,        /* NOR wait */
    [CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY] = 1,
    [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
    [CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED] = 1,
    [CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED] = 1,
};

CUresult device_check(CUdevice device)
{
    return device >= 0 && device < board.devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult device_get(CUdevice *device, int ordinal)
{
    TRY(device_check(ordinal));
    return GIVE(device, ordinal);
}

static int attribute_value(int attribute, CUdevice device)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
        return board.tegra;
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
        return !board.tegra || board.shares_page_tables;
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
        return board.shares_page_tables;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return board.major;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return board.minor;
    case ATTRIBUTE_PCI_BUS:
        return device;
    default:
        return fixed_attributes[attribute];
    }
}

CUresult device_get_attribute(int *value, int attribute, CUdevice device)
{
    TRY(device_check(device));
    if (!value || attribute < 1 || attribute > LAST_ATTRIBUTE)
        return CUDA_ERROR_INVALID_VALUE;
    *value = attribute_value(attribute, device);
    rules_limit_attribute(attribute, value);
    return CUDA_SUCCESS;
}

CUresult device_get_capability(int *major, int *minor, CUdevice device)
{
    TRY(device_check(device));
    TRY(GIVE(major, board.major));
    return GIVE(minor, board.minor);
}

static CUresult check_text(const char *text, int size, CUdevice device)
{
    return text && size > 0 ? device_check(device) : CUDA_ERROR_INVALID_VALUE;
}

CUresult device_get_name(char *name, int size, CUdevice device)
{
    TRY(check_text(name, size, device));
    (void)snprintf(name, (size_t)size, "pinshim simulated %s", board.name);
    return CUDA_SUCCESS;
}

CUresult device_get_bus_id(char *text, int size, CUdevice device)
{
    TRY(check_text(text, size, device));
    (void)snprintf(text, (size_t)size, "0000:%02x:00.0", device);
    return CUDA_SUCCESS;
}

CUresult device_get_uuid(char *uuid, CUdevice device)
{
    TRY(check_text(uuid, UUID_SIZE, device));
    memcpy(uuid, "pinshim-device-", UUID_SIZE);
    uuid[UUID_SIZE - 1] = (char)device;
    return CUDA_SUCCESS;
}

CUresult device_get_memory(size_t *bytes, CUdevice device)
{
    TRY(device_check(device));
    return GIVE(bytes, DEVICE_MEMORY);
}

CUresult device_can_access_peer(int *can, CUdevice device, CUdevice peer)
{
    TRY(device_check(device));
    TRY(device_check(peer));
    return GIVE(can, 0);
}
