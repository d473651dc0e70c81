/* Built-in twins of the kernels in src/cli/kernels.h. They run without sim_lock. */
#ifndef PINSHIM_BOARD_SIM_KERNEL_H
#define PINSHIM_BOARD_SIM_KERNEL_H

#include "board/sim/work.h"

enum {
    KERNEL_MAX_THREADS = 1024
};

struct kernel_memory;

struct kernel {
    const char *name;
    void (*run)(const uint64_t *arguments, struct kernel_memory *memory);
};

/* By its own name, or by a mangled C++ name that holds it. */
const struct kernel *kernel_named(const char *name);
void kernel_run(const struct launch *launch, CUcontext context);

#endif
