/* One description for a memset of any shape: how to draw one at random, model it and issue it. */
#ifndef PINSHIM_TEST_FILL_H
#define PINSHIM_TEST_FILL_H

#include "copy.h"

struct fill {
    struct buffer *buffer;
    size_t offset;
    CUDA_MEMSET_NODE_PARAMS shape;
};

/* In a registered buffer, with elements of 1, 2 or 4 bytes. */
struct fill fill_draw(struct scene *scene, struct buffer *buffer, unsigned element, int dimensions);
struct fill fill_draw_any(struct scene *scene);
/* The host overwrites the bytes first, so that doing the same fill twice shows twice. */
void fill_scramble(struct scene *scene, const struct fill *fill);
void fill_model(const struct fill *fill);
CUresult fill_issue(const struct issuer *issuer, const struct fill *fill);

#endif
