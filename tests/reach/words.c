#include "words.h"

#include <sys/mman.h>

uint32_t *words_register(void *memory, size_t count, unsigned flags)
{
    uint32_t *words = memory;

    fixture_kernels();
    for (size_t i = 0; i < count; i++)
        words[i] = (uint32_t)i;
    fixture_register(words, count * sizeof *words, flags);
    return words;
}

uint32_t *words_registered(unsigned flags)
{
    /* Off a page's start, and with a word to spare on each side. */
    return words_register(pages_map_like_numpy(WORDS * sizeof(uint32_t) + 128) + 64, WORDS, flags);
}

void words_expect(const uint32_t *words, size_t first, size_t count, uint32_t added)
{
    for (size_t i = first; i < first + count; i++)
        if (words[i] != i + added)
            FAIL("word %zu is %u, not %zu", i, words[i], i + added);
    if (first)
        EXPECT_EQ(words[first - 1], first - 1);
    if (first + count < WORDS)
        EXPECT_EQ(words[first + count], first + count);
}

void addition_make(struct addition *addition, enum form form, CUdeviceptr at, uint32_t value)
{
    uint64_t *values = addition->values;

    *addition = (struct addition){{at, at, SOME, value},
                                  sizeof addition->values,
                                  {values, values + 1, values + 2, values + 3},
                                  {CU_LAUNCH_PARAM_BUFFER_SIZE, &addition->size,
                                   CU_LAUNCH_PARAM_BUFFER_POINTER, values, CU_LAUNCH_PARAM_END},
                                  {fixture_kernels()->add_u32, 4, 1, 1, 64, 1, 1, 0,
                                   form == LIST ? addition->list : NULL,
                                   form == PACKED ? addition->extra : NULL, NULL, NULL}};
}

CUresult addition_launch(const struct addition *addition, const struct client_calls *calls,
                         CUstream stream)
{
    return calls->LaunchKernel(addition->params.func, 4, 1, 1, 64, 1, 1, 0, stream,
                               addition->params.kernelParams, addition->params.extra);
}

static void unmap_words(void *words)
{
    munmap(words, WORDS * sizeof(uint32_t));
}

uint32_t *words_at(void *place)
{
    void *words = mmap(place, WORDS * sizeof(uint32_t), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EXPECT(words != MAP_FAILED);
    test_defer(unmap_words, words);
    return words == place ? words : NULL;
}

CUdeviceptr device_pointer_among_attributes(const void *host)
{
    int asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    unsigned type = 0;
    CUdeviceptr device = 0;

    EXPECT_OK(cu.PointerGetAttributes(2, asked, (void *[]){&type, &device}, client_address(host)));
    return device;
}

bool is_copy_only(const void *host)
{
    return device_pointer_among_attributes(host) == client_address(host);
}

void look_up_fill_again(void)
{
    CUfunction again;

    EXPECT_OK(cu.ModuleGetFunction(&again, fixture_kernels()->module, "pinshim_fill_u32"));
}

uint32_t low_half_received(uint64_t word)
{
    CUdeviceptr out = fixture_device_memory(sizeof(uint32_t));
    uint32_t received = 0;

    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL, out, 1, word, 0));
    EXPECT_OK(cu.MemcpyDtoH(&received, out, sizeof received));
    return received;
}
