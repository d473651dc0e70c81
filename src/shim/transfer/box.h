/*
 * One description for copies and memsets of every shape, and the one splitter that cuts it at
 * seams. Pure: nothing here knows the driver or the table.
 */
#ifndef PINSHIM_TRANSFER_BOX_H
#define PINSHIM_TRANSFER_BOX_H

#include "shim/gpu/abi.h"

#include <stdbool.h>

enum side {
    FROM,
    TO,
    SIDES
};

/* The source of a memset, beside the driver's CU_MEMORYTYPE values. */
enum {
    MEMORYTYPE_VALUE = -1
};

struct operand {
    int type;
    uintptr_t address;
    CUarray array;
    CUcontext context; /* in peer copies */
    size_t x, y, z, level;
    size_t pitch, rows; /* bytes to the next row, and rows to the next plane; 0 if tight */
};

struct box {
    struct operand ends[SIDES];
    size_t width, height, depth; /* the width is in bytes */
    unsigned element, value;     /* of a memset; a copy's element is 1 */
};

static inline bool operand_is_memory(const struct operand *operand)
{
    return operand->type == CU_MEMORYTYPE_HOST || operand->type == CU_MEMORYTYPE_DEVICE ||
           operand->type == CU_MEMORYTYPE_UNIFIED;
}

static inline bool box_is_empty(const struct box *box)
{
    return !box->width || !box->height || !box->depth;
}

static inline size_t box_bytes(const struct box *box)
{
    return box->width * box->height * box->depth;
}

static inline bool box_is_memset(const struct box *box)
{
    return box->ends[FROM].type == MEMORYTYPE_VALUE;
}

/* Bytes [first, first + size) hold everything that a side touches. False on overflow. */
bool box_extent(const struct box *box, enum side side, uintptr_t *first, size_t *size);
/* Whether rows and planes fit in their pitches, and a memset is aligned, as the driver demands. */
bool box_fits_pitch(const struct box *box, enum side side);
/* The same bytes, with each memory operand's offsets folded into its address, and no pitch 0. */
struct box box_flatten(struct box box);

struct splitter {
    /* How many bytes from an address on lie before the next seam; at least 1. */
    size_t (*room)(void *data, enum side side, uintptr_t address);
    /* Gets each part in order, flattened. Seams lie on pages, so they divide no element. */
    CUresult (*emit)(void *data, const struct box *part);
    void *data;
};
/* Makes at most five parts for each seam: planes, rows, and the two halves of a row it cuts. */
CUresult box_split(const struct box *box, const struct splitter *splitter);

struct box box_from_3d(const CUDA_MEMCPY3D *copy);
/* Sets the geometry and addresses, and leaves the fields that the box's types do not use. */
void box_to_3d(const struct box *box, CUDA_MEMCPY3D *copy);
struct box box_from_memset(const CUDA_MEMSET_NODE_PARAMS *shape);
CUDA_MEMSET_NODE_PARAMS box_to_memset(const struct box *box);
struct box box_linear(int to_type, uintptr_t to, int from_type, uintptr_t from, size_t size);

#endif
