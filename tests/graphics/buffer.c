#include "buffer.h"

uint32_t *buffer_unregistered(size_t count)
{
    uint32_t *words = (void *)pages_map(count * sizeof *words);

    fixture_kernels();
    for (size_t i = 0; i < count; i++)
        words[i] = (uint32_t)i;
    return words;
}

uint32_t *buffer_new(size_t count)
{
    uint32_t *words = buffer_unregistered(count);

    fixture_register(words, count * sizeof *words, 0);
    return words;
}

void buffer_expect(const uint32_t *words, size_t count, uint32_t added)
{
    for (size_t i = 0; i < count; i++)
        if (words[i] != i + added)
            FAIL("word %zu is %u, not %zu", i, words[i], i + added);
}

uint32_t *buffer_register_again(uint32_t *words, size_t count)
{
    EXPECT_OK(cu.MemHostUnregister(words));

    uint32_t *other = buffer_new(count);
    fixture_device_pointer(other);
    fixture_register(words, count * sizeof *words, 0);
    return other;
}
