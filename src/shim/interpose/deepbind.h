/*
 * Warns of a library that reaches the driver behind the shim's back, as one opened with
 * RTLD_DEEPBIND does. Looking takes milliseconds, so it is done only for a log that shows warnings.
 * The state is atomic; there is no lock.
 */
#ifndef PINSHIM_INTERPOSE_DEEPBIND_H
#define PINSHIM_INTERPOSE_DEEPBIND_H

/* Until this is called, the next two do nothing. It also arranges a last look at exit. */
void deepbind_watch(void);
/* Looks at every loaded library. Imports are bound at first use, so a later look may see more. */
void deepbind_look(void);
/* The same, but only if a library has been loaded since the last look. */
void deepbind_look_if_new(void);
/* With the proxy in place, such a library finds the shim after all. */
void deepbind_is_served(void);

#endif
