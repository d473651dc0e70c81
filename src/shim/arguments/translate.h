/*
 * Turns the host addresses among a kernel's arguments into device addresses. No state. The caller
 * must be using no range, since one may have to be promoted.
 */
#ifndef PINSHIM_ARGUMENTS_TRANSLATE_H
#define PINSHIM_ARGUMENTS_TRANSLATE_H

#include "shim/arguments/arguments.h"
#include "shim/order/work.h"

/* Translates a copy of a launch's arguments in place, and says whether any changed. */
bool translate_arguments(struct arguments *copy, const CUDA_KERNEL_NODE_PARAMS *launch,
                         bool for_graph);

/*
 * Copies a launch's arguments, and points the launch at the copy if any had to change. Fails only
 * if memory runs out. Either way, free the copy once the driver has taken it.
 */
CUresult translate_launch(CUDA_KERNEL_NODE_PARAMS *launch, struct arguments *copy, bool for_graph);

/* For --reach arguments. False if the layout is unknown, or there are too many ranges. */
bool translate_name_ranges(const struct arguments *copy, const CUDA_KERNEL_NODE_PARAMS *launch,
                           struct named_ranges *named);

#endif
