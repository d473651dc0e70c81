/* The way to the real driver, which the model depends on as libcuda-real.so.1. No state. */
#ifndef PINSHIM_BOARD_MODEL_REAL_H
#define PINSHIM_BOARD_MODEL_REAL_H

/* NULL if the real driver lacks the name. */
void *real_symbol(const char *name);

#endif
