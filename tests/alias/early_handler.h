/* A library whose constructor, which runs before the shim's, sets fork handlers. */
#ifndef PINSHIM_TEST_EARLY_HANDLER_H
#define PINSHIM_TEST_EARLY_HANDLER_H

/* Either may be NULL. */
void early_handlers_set(void (*prepare)(void), void (*child)(void));

#endif
