/* What the simulated devices say about themselves. No state. */
#ifndef PINSHIM_BOARD_SIM_DEVICE_H
#define PINSHIM_BOARD_SIM_DEVICE_H

#include "board/sim/call.h"

#define DEVICE_MEMORY (32 * GIB)

CUresult device_check(CUdevice device);
CUresult device_get(CUdevice *device, int ordinal);
CUresult device_get_attribute(int *value, int attribute, CUdevice device);
CUresult device_get_capability(int *major, int *minor, CUdevice device);
CUresult device_get_name(char *name, int size, CUdevice device);
CUresult device_get_bus_id(char *text, int size, CUdevice device);
CUresult device_get_uuid(char *uuid, CUdevice device);
CUresult device_get_memory(size_t *bytes, CUdevice device);
CUresult device_can_access_peer(int *can, CUdevice device, CUdevice peer);

#endif
