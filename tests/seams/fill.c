#include "fill.h"

#include <string.h>

struct fill fill_draw(struct scene *scene, struct buffer *buffer, unsigned element, int dimensions)
{
    size_t lead = -(uintptr_t)buffer->host % element, room = (buffer->size - lead) / element;
    size_t height = dimensions == 1 ? 1 : 2 + scene_below(scene, 200);
    size_t pitch = room / height;
    if (scene_below(scene, 3))
        pitch = 1 + scene_below(scene, pitch);
    size_t width = height == 1 ? pitch : 1 + scene_below(scene, pitch);

    struct fill fill = {.buffer = buffer};
    fill.offset = lead + scene_below(scene, room - pitch * height + 1) * element;
    unsigned value = (unsigned)random_next(&scene->random) >> (32 - 8 * element);
    fill.shape = (CUDA_MEMSET_NODE_PARAMS){
        scene_address(scene, buffer) + fill.offset, pitch * element, value, element, width, height};
    test_note("%zu x %zu elements of %u bytes, pitch %zu, at %#llx; the host address is %p", width,
              height, element, fill.shape.pitch, fill.shape.dst, buffer->host + fill.offset);
    return fill;
}

struct fill fill_draw_any(struct scene *scene)
{
    size_t choice = scene_below(scene, 12);
    return fill_draw(scene, &scene->registered[choice % 2], 1U << choice % 3, 1 + (choice >= 6));
}

void fill_scramble(struct scene *scene, const struct fill *fill)
{
    buffer_scramble(scene, fill->buffer, fill->offset, fill->shape.pitch * fill->shape.height);
}

void fill_model(const struct fill *fill)
{
    const CUDA_MEMSET_NODE_PARAMS *shape = &fill->shape;
    size_t row_size = shape->width * shape->elementSize;
    uint8_t *first = fill->buffer->model + fill->offset;
    memcpy(first, &shape->value, shape->elementSize);
    for (size_t done = shape->elementSize; done < row_size; done *= 2)
        memcpy(first + done, first, done < row_size - done ? done : row_size - done);
    for (size_t y = 1; y < shape->height; y++)
        memcpy(first + y * shape->pitch, first, row_size);
}

#define ISSUE_FILL(bits)                                                                 \
    (shape->height == 1 ? ISSUE(MemsetD##bits, shape->dst, shape->value, shape->width)   \
                        : ISSUE(MemsetD2D##bits, shape->dst, shape->pitch, shape->value, \
                                shape->width, shape->height))

CUresult fill_issue(const struct issuer *issuer, const struct fill *fill)
{
    const CUDA_MEMSET_NODE_PARAMS *shape = &fill->shape;
    if (shape->elementSize == 1)
        return ISSUE_FILL(8);
    return shape->elementSize == 2 ? ISSUE_FILL(16) : ISSUE_FILL(32);
}
