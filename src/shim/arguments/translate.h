/*
 * Turns the host addresses among a kernel's arguments into device addresses. Nothing tells which
 * parameters are pointers, so a word is judged by its value. No state. Hold no range.
 */
#ifndef PINSHIM_ARGUMENTS_TRANSLATE_H
#define PINSHIM_ARGUMENTS_TRANSLATE_H

#include "shim/arguments/arguments.h"

/* Translates a copy of a launch's arguments in place, and says whether any changed. */
bool translate_arguments(struct arguments *copy, const CUDA_KERNEL_NODE_PARAMS *launch,
                         bool for_graph);

/*
 * Copies a launch's arguments, and points the launch at the copy if any had to change. Fails only
 * if memory runs out. Either way, free the copy once the driver has taken it.
 */
CUresult translate_launch(CUDA_KERNEL_NODE_PARAMS *launch, struct arguments *copy, bool for_graph);

#endif
