/*
 * What programs that the shim recognises need, so that their users need no option. An option that
 * was given wins. Each question searches the loaded libraries. No lock.
 */
#ifndef PINSHIM_REGISTRY_KNOWN_H
#define PINSHIM_REGISTRY_KNOWN_H

#include <stdbool.h>

/* It gives kernels host addresses, although it asks for every range's device pointer. */
bool known_program_passes_host_addresses(void);
/* It copies shared memory that is refused with these flags, far faster than a mirror would serve.
 */
bool known_program_copies_shared(unsigned flags);

#endif
