#include "buffer.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct layout {
    enum shape shape;
    const char *name;
    size_t offset, size;
} layouts[] = {
    {SHAPE_SMALL, "small", 264, 1000},
    {SHAPE_ALIGNED, "aligned", 0, BUFFER_BODY},
    {SHAPE_RAGGED, "ragged", 1048, BUFFER_BODY + 520},
    {SHAPE_SHARED, "shared", 72, BUFFER_BODY},
    {SHAPE_FILE, "private file", 72, BUFFER_BODY},
};

int memory_file(size_t size)
{
    int file = memfd_create("coherence", MFD_CLOEXEC);
    EXPECT_GE(file, 0);
    EXPECT_OK(ftruncate(file, (off_t)size));
    return file;
}

static void file_release(void *file)
{
    close((int)(intptr_t)file);
}

static void map_file(struct buffer *buffer, int sharing)
{
    buffer->file = memory_file(buffer->pages_size);
    test_defer(file_release, (void *)(intptr_t)buffer->file);
    EXPECT_EQ(mmap(buffer->pages, buffer->pages_size, PROT_READ | PROT_WRITE, sharing | MAP_FIXED,
                   buffer->file, 0),
              buffer->pages);
}

struct buffer buffer_create(enum shape shape)
{
    const struct layout *layout = layouts;
    while (layout->shape != shape)
        layout++;

    size_t page = page_size();
    struct buffer buffer = {.name = layout->name, .size = layout->size, .file = -1};
    buffer.pages_size = (layout->offset + layout->size + page - 1) / page * page;
    buffer.pages = pages_map(buffer.pages_size);
    buffer.host = buffer.pages + layout->offset;
    if (shape == SHAPE_SHARED || shape == SHAPE_FILE)
        map_file(&buffer, shape == SHAPE_SHARED ? MAP_SHARED : MAP_PRIVATE);
    pattern_fill(buffer.pages, buffer.pages_size, BUFFER_SEED);

    /* A kernel without huge pages refuses the advice, and the buffer stays one VMA. */
    if (shape == SHAPE_RAGGED)
        madvise(buffer.pages + page, buffer.pages_size - page, MADV_HUGEPAGE);
    test_note("%s", buffer.name);
    return buffer;
}

void buffer_register(struct buffer *buffer, unsigned flags)
{
    fixture_register(buffer->host, buffer->size, flags);
    if (flags & CU_MEMHOSTREGISTER_DEVICEMAP)
        buffer_get_device(buffer);
}

void buffer_get_device(struct buffer *buffer)
{
    buffer->device = fixture_device_pointer(buffer->host);
}

void buffer_unregister(struct buffer *buffer)
{
    EXPECT_OK(cu.MemHostUnregister(buffer->host));
    buffer->device = 0;
}

static uint8_t *scratch(size_t size)
{
    uint8_t *bytes = malloc(size);
    if (!bytes)
        abort();
    test_defer(free, bytes);
    return bytes;
}

void buffer_expect_margins(const struct buffer *buffer)
{
    size_t before = (size_t)(buffer->host - buffer->pages), end = before + buffer->size;
    uint8_t *original = scratch(buffer->pages_size);
    pattern_fill(original, buffer->pages_size, BUFFER_SEED);
    EXPECT_BYTES(buffer->pages, original, before);
    EXPECT_BYTES(buffer->pages + end, original + end, buffer->pages_size - end);
}

static void visit(unsigned shapes, const unsigned *flags, void (*check)(struct buffer *))
{
    fixture_kernels();
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (!(shapes & layouts[i].shape))
            continue;
        struct buffer buffer = buffer_create(layouts[i].shape);
        if (flags)
            buffer_register(&buffer, *flags);
        check(&buffer);
        if (flags) {
            buffer_unregister(&buffer);
            buffer_expect_margins(&buffer);
        }
    }
}

void for_each_shape(unsigned shapes, void (*check)(struct buffer *))
{
    visit(shapes, NULL, check);
}

void for_each_registered(unsigned shapes, unsigned flags, void (*check)(struct buffer *))
{
    visit(shapes, &flags, check);
}

void buffer_fill_by_gpu(const struct buffer *buffer, uint32_t seed)
{
    uint8_t *bytes = scratch(buffer->size);
    CUdeviceptr source = fixture_device_memory(buffer->size);
    pattern_fill(bytes, buffer->size, seed);
    EXPECT_OK(cu.MemcpyHtoD(source, bytes, buffer->size));
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, buffer->device, source,
                            buffer->size / 4, 0));
    EXPECT_OK(cu.CtxSynchronize());
}

void buffer_expect_on_gpu(const struct buffer *buffer, uint32_t seed)
{
    uint8_t *bytes = scratch(buffer->size);
    CUdeviceptr copy = fixture_device_memory(buffer->size);
    EXPECT_OK(
        kernel_launch(fixture_kernels()->add_u32, NULL, copy, buffer->device, buffer->size / 4, 0));
    EXPECT_OK(cu.MemcpyDtoH(bytes, copy, buffer->size));
    EXPECT_PATTERN(bytes, buffer->size, seed);
}

void ramp_fill(void *words, size_t size, uint32_t first)
{
    for (size_t i = 0; i < size / 4; i++)
        ((uint32_t *)words)[i] = first + (uint32_t)i;
}

size_t ramp_errors(const void *words, size_t size, uint32_t first)
{
    size_t errors = 0;
    for (size_t i = 0; i < size / 4; i++)
        errors += ((const uint32_t *)words)[i] != first + (uint32_t)i;
    return errors;
}
