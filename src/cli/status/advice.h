/* What would make a process faster, or get its declined ranges accepted. No state. */
#ifndef PINSHIM_CLI_STATUS_ADVICE_H
#define PINSHIM_CLI_STATUS_ADVICE_H

#include "cli/status/process.h"
#include "report/advice.h"

struct advice {
    size_t count;
    struct advice_text list[12];
};

void advice_for(const struct process *process, struct advice *advice);

#endif
