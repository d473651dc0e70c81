/*
 * The rules for mappings of Linux 4.9 and nvmap, imposed on a newer kernel and on memfds. Its
 * state is atomic: the calls that it changes may be made while other threads are stopped.
 */
#ifndef PINSHIM_BOARD_OLD_KERNEL_H
#define PINSHIM_BOARD_OLD_KERNEL_H

/* Call once. It holds for every thread, and for good. */
void old_kernel_imitate(void);

#endif
