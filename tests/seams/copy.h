/* One description for a copy of any shape: how to draw one at random, model it and issue it. */
#ifndef PINSHIM_TEST_COPY_H
#define PINSHIM_TEST_COPY_H

#include "scene.h"

struct end {
    struct buffer *buffer;
    int memory_type;
    /* The address of the buffer's first byte; the call is given base + offset. */
    CUdeviceptr base;
    size_t offset, x, y, z, pitch, rows;
};

struct copy {
    struct end from, to;
    size_t width, height, depth;
};

/* Between two of the scene's buffers, at least one of them registered; or with an array. */
struct copy copy_draw(struct scene *scene, int dimensions, struct buffer *array_or_null);
struct copy copy_draw_between(struct scene *scene, int dimensions, struct buffer *from,
                              struct buffer *to);
struct copy copy_linear(struct scene *scene, struct buffer *from, size_t from_offset,
                        struct buffer *to, size_t to_offset, size_t size);
void copy_note(const struct copy *copy, const char *how);

/* The first byte copied, as an offset in the buffer, and the bytes from there to the last. */
size_t end_start(const struct end *end);
size_t end_span(const struct end *end, const struct copy *copy);

void copy_scramble_source(struct scene *scene, const struct copy *copy);
void copy_model(const struct copy *copy);

CUDA_MEMCPY3D copy_as_3d(const struct copy *copy);

struct issuer {
    const struct client_calls *calls;
    CUcontext context;
    CUstream stream;
    bool asynchronous;
};

#define ISSUE(name, ...)                                                            \
    (issuer->asynchronous ? issuer->calls->name##Async(__VA_ARGS__, issuer->stream) \
                          : issuer->calls->name(__VA_ARGS__))

/* Each makes one driver call, in its blocking or its asynchronous form. */
typedef CUresult (*copy_form)(const struct issuer *, const struct copy *);
CUresult form_typed(const struct issuer *issuer, const struct copy *copy);
CUresult form_unified(const struct issuer *issuer, const struct copy *copy);
CUresult form_peer(const struct issuer *issuer, const struct copy *copy);
CUresult form_2d(const struct issuer *issuer, const struct copy *copy);
CUresult form_2d_unaligned(const struct issuer *issuer, const struct copy *copy);
CUresult form_3d(const struct issuer *issuer, const struct copy *copy);
CUresult form_3d_peer(const struct issuer *issuer, const struct copy *copy);

#endif
