#include "scene.h"

#include <stdlib.h>
#include <string.h>

enum {
    MARGIN = 17,
    MARGIN_SEED = 99,
};

static unsigned long number_from(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtoul(text, NULL, 0) : 1;
}

/* As small as still gives several seams. */
static size_t buffer_size(void)
{
    bool large = setting_is("PINSHIM_BOARD", "xavier-4mb") && !getenv("PINSHIM_BOARD_MAX_RANGE");
    return (large ? 8 * MIB : MIB) + 1001;
}

static uint8_t *readback(void)
{
    static uint8_t *bytes;
    if (!bytes)
        bytes = malloc(buffer_size());
    return bytes;
}

int scene_rounds(const struct scene *scene, int usual)
{
    size_t rounds = (size_t)usual * number_from("PINSHIM_TEST_ROUNDS");
    return (int)(rounds / (scene->on_device.size / MIB)) + 1;
}

size_t scene_below(struct scene *scene, size_t limit)
{
    return random_below(&scene->random, limit);
}

CUdeviceptr scene_address(struct scene *scene, const struct buffer *buffer)
{
    if (buffer->kind == REGISTERED && scene->device_addresses && scene_below(scene, 3))
        return fixture_device_pointer(buffer->host);
    return buffer->host ? client_address(buffer->host) : buffer->device;
}

static void buffer_start(struct scene *scene, struct buffer *buffer, enum buffer_kind kind,
                         size_t size)
{
    *buffer = (struct buffer){.kind = kind, .size = size, .model = malloc(size)};
    test_defer(free, buffer->model);
    EXPECT(buffer->model != NULL);
    pattern_fill(buffer->model, size, (uint32_t)random_next(&scene->random));
}

static void add_host_buffer(struct scene *scene, struct buffer *buffer, enum buffer_kind kind)
{
    buffer_start(scene, buffer, kind, buffer_size());
    buffer->host = pages_map_like_numpy(buffer->size + MARGIN + MARGIN) + MARGIN;
    memcpy(buffer->host, buffer->model, buffer->size);
    pattern_fill(buffer->host - MARGIN, MARGIN, MARGIN_SEED);
    pattern_fill(buffer->host + buffer->size, MARGIN, MARGIN_SEED);
}

static void add_device_buffer(struct scene *scene, struct buffer *buffer)
{
    buffer_start(scene, buffer, ON_DEVICE, buffer_size());
    buffer->device = fixture_device_memory(buffer->size);
    EXPECT_OK(cu.MemcpyHtoD(buffer->device, buffer->model, buffer->size));
    EXPECT_OK(cu.CtxSynchronize());
}

static CUDA_MEMCPY3D whole_array(const struct buffer *buffer)
{
    return (CUDA_MEMCPY3D){
        .srcPitch = buffer->pitch,
        .srcHeight = buffer->rows,
        .dstPitch = buffer->pitch,
        .dstHeight = buffer->rows,
        .WidthInBytes = buffer->pitch,
        .Height = buffer->rows,
        .Depth = buffer->size / buffer->pitch / buffer->rows,
    };
}

static void array_release(void *array)
{
    cu.ArrayDestroy(array);
}

void scene_add_array(struct scene *scene, struct buffer *buffer, int dimensions)
{
    static const CUDA_ARRAY3D_DESCRIPTOR shapes[] = {
        {60000, 0, 0, CU_AD_FORMAT_FLOAT, 4, 0},
        {601, 100, 0, CU_AD_FORMAT_UNSIGNED_INT32, 4, 0},
        {301, 20, 10, CU_AD_FORMAT_FLOAT, 4, 0},
    };
    const CUDA_ARRAY3D_DESCRIPTOR *shape = &shapes[dimensions - 1];
    size_t pitch = shape->Width * ELEMENT_SIZE, rows = shape->Height ? shape->Height : 1;
    buffer_start(scene, buffer, ARRAY, pitch * rows * (shape->Depth ? shape->Depth : 1));
    buffer->pitch = pitch;
    buffer->rows = rows;
    EXPECT_OK(cu.Array3DCreate(&buffer->array, shape));
    test_defer(array_release, buffer->array);

    CUDA_MEMCPY3D upload = whole_array(buffer);
    upload.srcMemoryType = CU_MEMORYTYPE_HOST;
    upload.srcHost = buffer->model;
    upload.dstMemoryType = CU_MEMORYTYPE_ARRAY;
    upload.dstArray = buffer->array;
    EXPECT_OK(cu.Memcpy3D(&upload));
    EXPECT_OK(cu.CtxSynchronize());
}

void buffer_scramble(struct scene *scene, struct buffer *buffer, size_t offset, size_t size)
{
    if (!buffer->host)
        return;
    pattern_fill(buffer->model + offset, size, (uint32_t)random_next(&scene->random));
    memcpy(buffer->host + offset, buffer->model + offset, size);
}

void buffer_expect(const struct buffer *buffer)
{
    if (buffer->host) {
        EXPECT_BYTES(buffer->host, buffer->model, buffer->size);
        EXPECT_PATTERN(buffer->host - MARGIN, MARGIN, MARGIN_SEED);
        EXPECT_PATTERN(buffer->host + buffer->size, MARGIN, MARGIN_SEED);
        return;
    }
    if (buffer->kind == ARRAY) {
        CUDA_MEMCPY3D download = whole_array(buffer);
        download.srcMemoryType = CU_MEMORYTYPE_ARRAY;
        download.srcArray = buffer->array;
        download.dstMemoryType = CU_MEMORYTYPE_HOST;
        download.dstHost = readback();
        EXPECT_OK(cu.Memcpy3D(&download));
    } else {
        EXPECT_OK(cu.MemcpyDtoH(readback(), buffer->device, buffer->size));
    }
    EXPECT_BYTES(readback(), buffer->model, buffer->size);
}

long long scene_pieces(void)
{
    return sim_count("registrations");
}

static void run_scene(void (*check)(struct scene *), bool device_addresses, unsigned flags)
{
    struct scene scene = {
        .context = fixture_context(),
        .stream = fixture_stream(),
        .device_addresses = device_addresses,
        .random = number_from("PINSHIM_TEST_SEED") << 32 | (flags + device_addresses),
    };
    add_host_buffer(&scene, &scene.unregistered, UNREGISTERED);
    add_device_buffer(&scene, &scene.on_device);
    for (int i = 0; i < 2; i++) {
        add_host_buffer(&scene, &scene.registered[i], REGISTERED);
        fixture_register(scene.registered[i].host, scene.registered[i].size, flags);
    }
    test_note("%s addresses, flags %u", device_addresses ? "both" : "host", flags);

    check(&scene);

    for (int i = 0; i < 2; i++) {
        EXPECT_OK(cu.MemHostUnregister(scene.registered[i].host));
        buffer_expect(&scene.registered[i]);
    }
    buffer_expect(&scene.unregistered);
    buffer_expect(&scene.on_device);
}

void scene_each(void (*check)(struct scene *))
{
    run_scene(check, false, 0);
    run_scene(check, true, 0);
    run_scene(check, true, CU_MEMHOSTREGISTER_DEVICEMAP);
}
