/* Tells NVIDIA's driver from pinshim's own stand-ins. No state is kept here, so no lock. */
#ifndef PINSHIM_CLI_DRIVER_ORIGIN_H
#define PINSHIM_CLI_DRIVER_ORIGIN_H

#include <stdio.h>

/* Of the loaded driver: "real", "model" (over a real driver) or "simulator". */
const char *driver_origin(void);

/* The board that a model or the simulator stands for. */
const char *driver_modelled_board(void);

/* One sentence that says where the answers come from; empty for a real driver. */
void driver_origin_note(const char *origin, char *text, size_t size);

#endif
