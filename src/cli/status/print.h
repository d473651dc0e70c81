/* A process as text for people, and as one JSON object. No state. */
#ifndef PINSHIM_CLI_STATUS_PRINT_H
#define PINSHIM_CLI_STATUS_PRINT_H

#include "cli/status/process.h"

void print_as_text(const struct process *process);
void print_as_json(const struct process *process);

#endif
