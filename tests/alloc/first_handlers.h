/*
 * A library that the program links. Its constructor runs before any preloaded library's, so the
 * fork handlers that it sets come between the fork and theirs. No lock: set these before forking.
 */
#ifndef PINSHIM_TEST_FIRST_HANDLERS_H
#define PINSHIM_TEST_FIRST_HANDLERS_H

struct fork_handlers {
    void (*prepare)(void), (*child)(void);
};

void first_handlers_set(struct fork_handlers handlers);

#endif
