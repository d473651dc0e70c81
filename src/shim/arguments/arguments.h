/*
 * A private copy of one launch's arguments, with each value at its offset among the parameters,
 * whichever of the two forms they came in. It points into itself, so it must not move. No lock.
 */
#ifndef PINSHIM_ARGUMENTS_ARGUMENTS_H
#define PINSHIM_ARGUMENTS_ARGUMENTS_H

#include "shim/arguments/kernel.h"

struct arguments {
    unsigned char *bytes;
    size_t size; /* 0 if there are none, or none that can be read: the launch goes on as it is */
    const struct layout *layout; /* of a list; NULL for a packed buffer */
    struct kernel *kernel;       /* not NULL if `size` is not 0 */
    void *heap;
    void *extra[5];
    uint64_t room[48];
};

/* Fails only if memory runs out. Either way, free the copy afterwards. */
CUresult arguments_copy(struct arguments *copy, const CUDA_KERNEL_NODE_PARAMS *launch);
/* Overwrites a copy, or one that is all zeros. It stays where it is if the two are alike. */
CUresult arguments_assign(struct arguments *copy, const struct arguments *other);
void arguments_free(struct arguments *copy);
/* Makes a launch use the copy, in the form that it was made from. */
void arguments_give(struct arguments *copy, CUDA_KERNEL_NODE_PARAMS *launch);

/* Whether both have the same layout and size; and the same bytes too. */
bool arguments_alike(const struct arguments *a, const struct arguments *b);
bool arguments_equal(const struct arguments *a, const struct arguments *b);

/* An address is an aligned word of this size. */
static inline size_t arguments_words(const struct arguments *copy)
{
    return copy->size / sizeof(uint64_t);
}

static inline uint64_t *arguments_word(const struct arguments *copy, size_t index)
{
    return (uint64_t *)(void *)copy->bytes + index;
}

#endif
