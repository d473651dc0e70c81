/* Diverts a function of libc for the whole process. Changes only data. Call from one thread. */
#ifndef PINSHIM_BOARD_REDIRECT_H
#define PINSHIM_BOARD_REDIRECT_H

/*
 * From now on every library's calls of `name`, and dlsym, lead to `replacement`, which is never
 * unloaded. First, `*next` (unless NULL) is set to where they led before.
 */
void redirect(const char *name, void *replacement, void **next);

#endif
