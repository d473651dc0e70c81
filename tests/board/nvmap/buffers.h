/* Buffers of the kernel module that belong to the case, as a camera's would. No state. */
#ifndef PINSHIM_TEST_BUFFERS_H
#define PINSHIM_TEST_BUFFERS_H

#include "board/module/interface.h"
#include "support/support.h"

#define BUFFER_SIZE MIB

/* Fails the case if the module is missing. */
int buffer_open(void);
/* At `address`, unless that is NULL. */
uint8_t *buffer_map(int buffer, enum nvmap_model_mode mode, void *address);

#endif
