/* Builds descriptors. Copies span the scene's range, so that rows straddle its seams. No state. */
#ifndef PINSHIM_CONFORMANCE_SHAPES_H
#define PINSHIM_CONFORMANCE_SHAPES_H

#include "scene.h"

/* One end of a copy. */
struct side {
    int type;
    CUdeviceptr address;
    CUarray array;
    size_t x, y, z, pitch, height;
};

struct shape {
    struct side strided, packed;
    CUextent3D extent;
};

/* Odd, and such that the range holds a few dozen rows at least. */
size_t odd_pitch(void);

/* The type by which the subject's address goes into a descriptor: HOST or DEVICE. */
int subject_type(void);
struct side side_in(const struct range *within, int type, struct side layout);

/* `strided` is in the range, and `packed` is the device buffer. */
struct shape shape_line(void);
struct shape shape_rows(int type);
struct shape shape_layers(int type);

CUDA_MEMCPY3D copy_3d(struct side to, struct side from, CUextent3D extent);
CUDA_MEMCPY3D upload_3d(struct shape shape);
CUDA_MEMCPY3D download_3d(struct shape shape);
CUDA_MEMCPY2D flatten(CUDA_MEMCPY3D copy);

/* The bytes from the side's address to the end of the last row. */
size_t side_span(struct side side, CUextent3D extent);

/* A write, or a wait for that very value. */
CUstreamBatchMemOpParams memop(int operation, CUdeviceptr address, uint32_t value);

#endif
