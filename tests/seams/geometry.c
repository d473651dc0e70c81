/* Random copies, and what they should do. */
#include "copy.h"

#include <string.h>

size_t end_start(const struct end *end)
{
    return end->offset + (end->z * end->rows + end->y) * end->pitch + end->x;
}

size_t end_span(const struct end *end, const struct copy *copy)
{
    return ((copy->depth - 1) * end->rows + copy->height - 1) * end->pitch + copy->width;
}

static struct end end_in(struct scene *scene, struct buffer *buffer)
{
    struct end end = {.buffer = buffer, .base = scene_address(scene, buffer)};
    bool is_host_address = end.base == client_address(buffer->host);
    if (buffer->kind == ARRAY)
        end.memory_type = CU_MEMORYTYPE_ARRAY;
    else if (buffer->kind != UNREGISTERED && scene_below(scene, 4) == 0)
        end.memory_type = CU_MEMORYTYPE_UNIFIED;
    else
        end.memory_type = is_host_address ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    return end;
}

/* From 1 to the limit, with every order of magnitude about as likely, and large ones more so. */
static size_t draw_size(struct scene *scene, size_t limit)
{
    size_t scale = scene_below(scene, 2) ? limit : limit >> scene_below(scene, 16);
    return 1 + scene_below(scene, scale ? scale : 1);
}

/* From 0 to the limit, and often one of the two. */
static size_t draw_slack(struct scene *scene, size_t limit)
{
    size_t choice = scene_below(scene, 4);
    return choice < 2 ? choice * limit : scene_below(scene, limit + 1);
}

static void place_in_array(struct scene *scene, struct end *end, const struct copy *copy)
{
    end->pitch = end->buffer->pitch;
    end->rows = end->buffer->rows;
    end->x = draw_slack(scene, (end->pitch - copy->width) / ELEMENT_SIZE) * ELEMENT_SIZE;
    end->y = draw_slack(scene, end->rows - copy->height);
    end->z = draw_slack(scene, end->buffer->size / end->pitch / end->rows - copy->depth);
}

/* Spends the buffer's spare room on skipped layers, skipped rows, and the gaps between rows. */
static void place_in_memory(struct scene *scene, struct end *end, const struct copy *copy,
                            int dimensions, size_t unit)
{
    size_t size = end->buffer->size, layers = copy->depth;
    end->pitch = copy->width;
    end->rows = copy->height;
    if (dimensions > 2 && end->pitch * end->rows * (layers + 1) <= size)
        layers += end->z = scene_below(scene, 2);
    if (dimensions > 1) {
        size_t spare_rows = size / (end->pitch * layers) - end->rows;
        end->rows += draw_slack(scene, spare_rows < 3 ? spare_rows : 3);
        end->y = draw_slack(scene, end->rows - copy->height);
        end->pitch += draw_slack(scene, (size / (end->rows * layers) - end->pitch) / unit) * unit;
        end->x = draw_slack(scene, (end->pitch - copy->width) / unit) * unit;
    }
    end->offset = draw_slack(scene, size - end->pitch * end->rows * layers);
}

struct copy copy_draw_between(struct scene *scene, int dimensions, struct buffer *from,
                              struct buffer *to)
{
    struct copy copy = {.height = 1, .depth = 1};
    copy.from = end_in(scene, from);
    copy.to = end_in(scene, to);
    const struct buffer *array = from->kind == ARRAY ? from : to->kind == ARRAY ? to : NULL;
    if (array) {
        copy.width = draw_size(scene, array->pitch / ELEMENT_SIZE) * ELEMENT_SIZE;
        copy.height = draw_size(scene, array->rows);
        copy.depth = draw_size(scene, array->size / array->pitch / array->rows);
    } else {
        copy.depth = dimensions > 2 ? draw_size(scene, 12) : 1;
        copy.height = dimensions > 1 ? draw_size(scene, 300) : 1;
        copy.width = draw_size(scene, from->size / copy.height / copy.depth);
    }

    struct end *ends[] = {&copy.from, &copy.to};
    size_t unit = array && dimensions > 2 ? ELEMENT_SIZE : 1;
    for (int i = 0; i < 2; i++) {
        if (ends[i]->buffer == array)
            place_in_array(scene, ends[i], &copy);
        else
            place_in_memory(scene, ends[i], &copy, dimensions, unit);
    }
    return copy;
}

struct copy copy_draw(struct scene *scene, int dimensions, struct buffer *array_or_null)
{
    size_t first = scene_below(scene, 2);
    struct buffer *others[] = {&scene->on_device, &scene->on_device, &scene->registered[1 - first],
                               &scene->unregistered};
    struct buffer *registered = &scene->registered[first];
    struct buffer *other = array_or_null ? array_or_null : others[scene_below(scene, 4)];
    return scene_below(scene, 2) ? copy_draw_between(scene, dimensions, registered, other)
                                 : copy_draw_between(scene, dimensions, other, registered);
}

struct copy copy_linear(struct scene *scene, struct buffer *from, size_t from_offset,
                        struct buffer *to, size_t to_offset, size_t size)
{
    struct copy copy = {.width = size, .height = 1, .depth = 1};
    copy.from = end_in(scene, from);
    copy.to = end_in(scene, to);
    copy.from.offset = from_offset;
    copy.to.offset = to_offset;
    copy.from.pitch = copy.to.pitch = size;
    copy.from.rows = copy.to.rows = 1;
    return copy;
}

#define END_FORMAT "{%s, type %d, base %#llx + %zu, at %zu,%zu,%zu, pitch %zu, rows %zu}"
#define END_VALUES(end)                                                                       \
    kinds[(end).buffer->kind], (end).memory_type, (end).base, (end).offset, (end).x, (end).y, \
        (end).z, (end).pitch, (end).rows

void copy_note(const struct copy *copy, const char *how)
{
    static const char *const kinds[] = {"registered", "unregistered", "device", "array"};
    test_note("%s: %zu x %zu x %zu from " END_FORMAT " to " END_FORMAT, how, copy->width,
              copy->height, copy->depth, END_VALUES(copy->from), END_VALUES(copy->to));
}

void copy_scramble_source(struct scene *scene, const struct copy *copy)
{
    buffer_scramble(scene, copy->from.buffer, end_start(&copy->from), end_span(&copy->from, copy));
}

static uint8_t *model_row(const struct end *end, size_t y, size_t z)
{
    return end->buffer->model + end_start(end) + (z * end->rows + y) * end->pitch;
}

void copy_model(const struct copy *copy)
{
    for (size_t z = 0; z < copy->depth; z++)
        for (size_t y = 0; y < copy->height; y++)
            memcpy(model_row(&copy->to, y, z), model_row(&copy->from, y, z), copy->width);
}
