/*
 * A kernel's parameters: where its PTX puts them, and the two forms in which a launch gives their
 * values. No state.
 */
#ifndef PINSHIM_BOARD_SIM_PARAMETERS_H
#define PINSHIM_BOARD_SIM_PARAMETERS_H

#include "board/sim/call.h"

enum {
    MAX_PARAMETERS = 16,
    MAX_PARAMETER_BYTES = 4096,
    /* What a twin sees: a word for each scalar, and one for every 8 bytes of a structure. */
    TWIN_WORDS = 8
};

struct parameters {
    unsigned count, size;
    struct parameter {
        uint16_t offset, size;
    } each[MAX_PARAMETERS];
};

/* From the text after an entry's name. False if there are more than the limits above allow. */
bool parameters_parse(const char *text, struct parameters *parameters);

/* Checks a launch's values, and gives them as words. A packed buffer may be short, but not long. */
CUresult parameters_read(const struct parameters *parameters, const CUDA_KERNEL_NODE_PARAMS *launch,
                         CUresult if_too_long, uint64_t words[TWIN_WORDS]);

/* Points a checked launch at a copy of its values, in the same form. `*kept` is NULL or reused. */
struct values;
CUresult parameters_copy(const struct parameters *parameters, CUDA_KERNEL_NODE_PARAMS *launch,
                         struct values **kept);
void parameters_free(struct values *kept);

#endif
