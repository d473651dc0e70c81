/*
 * Reaches libraries that are opened with RTLD_DEEPBIND. Such a library finds a name in libc or
 * CUDA before it finds a preload, so their symbol tables are pointed at the shim. The state is
 * atomic; there is no lock.
 */
#ifndef PINSHIM_INTERPOSE_DEEPBIND_H
#define PINSHIM_INTERPOSE_DEEPBIND_H

#include <stdbool.h>

/* Call before each such dlopen. It never loads the driver, and keeps errno and dlerror. */
void deepbind_prepare(void);
/* Whether such a library was opened, and may be calling the driver unseen. */
bool deepbind_is_unreached(void);

#endif
