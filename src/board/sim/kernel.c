#include "board/sim/kernel.h"

#include <stdio.h>
#include <string.h>

#include "board/sim/gpu.h"
#include "board/sim/texture.h"

#define WORD sizeof(uint32_t)
#define GAVE_UP 0xDEADDEADU

struct kernel_memory {
    struct cursor out, in, second_in;
};

ON_GPU static void fill_u32(const uint64_t *arguments, struct kernel_memory *memory)
{
    uint64_t count = arguments[1];
    uint32_t value = (uint32_t)arguments[2], step = (uint32_t)arguments[3];
    for (size_t done = 0, run; done < count; done += run) {
        run = count - done;
        uint32_t *to = cursor_elements(&memory->out, arguments[0] + done * WORD, WORD, &run);
        if (!to)
            return;
        for (size_t i = 0; i < run; i++, value += step)
            to[i] = value;
    }
}

/* to = first + second + value, where a `second` of NULL is left out. */
ON_GPU static void add_words(struct kernel_memory *memory, const uint64_t *arguments,
                             const uint64_t *second, uint64_t count, uint32_t value)
{
    /* A mask in place of a branch lets the loop be vectorised. */
    uint32_t second_mask = second ? UINT32_MAX : 0;
    for (size_t done = 0, run; done < count; done += run) {
        run = count - done;
        uint32_t *to = cursor_elements(&memory->out, arguments[0] + done * WORD, WORD, &run);
        const uint32_t *a = cursor_elements(&memory->in, arguments[1] + done * WORD, WORD, &run);
        const uint32_t *b =
            second ? cursor_elements(&memory->second_in, *second + done * WORD, WORD, &run) : a;
        if (!to || !a || !b)
            return;
        for (size_t i = 0; i < run; i++)
            to[i] = a[i] + (b[i] & second_mask) + value;
    }
}

static void add_u32(const uint64_t *arguments, struct kernel_memory *memory)
{
    add_words(memory, arguments, NULL, arguments[2], (uint32_t)arguments[3]);
}

/* Its words are a byte, the span's two ends, and then a 16-bit and a 32-bit value. */
static void add_span(const uint64_t *arguments, struct kernel_memory *memory)
{
    uint64_t begin = arguments[1], end = arguments[2];
    add_words(memory, (uint64_t[]){begin, begin}, NULL, end > begin ? (end - begin) / WORD : 0,
              (uint32_t)(arguments[0] + arguments[3] + arguments[4]));
}

static void sum_u32(const uint64_t *arguments, struct kernel_memory *memory)
{
    add_words(memory, arguments, &arguments[2], arguments[3], 0);
}

ON_GPU static void add_u8(const uint64_t *arguments, struct kernel_memory *memory)
{
    uint64_t count = arguments[2], stride = arguments[3], value = arguments[4];
    for (size_t done = 0, run; done < count; done += run) {
        size_t size = SIZE_MAX;
        char *to = cursor_reach(&memory->out, arguments[0] + done * stride, &size);
        const char *from = cursor_reach(&memory->in, arguments[1] + done * stride, &size);
        if (!to || !from)
            return;
        run = stride ? smaller(count - done, (size - 1) / stride + 1) : 1;
        for (size_t i = 0; i < run; i++)
            to[i * stride] = (char)((unsigned char)from[i * stride] + value);
    }
}

ON_GPU static bool load(struct kernel_memory *memory, uintptr_t address, uint32_t *value)
{
    const uint32_t *word = cursor_element(&memory->in, address, WORD);
    if (word)
        *value = __atomic_load_n(word, __ATOMIC_SEQ_CST);
    return word != NULL;
}

ON_GPU static bool store(struct kernel_memory *memory, uintptr_t address, uint32_t value)
{
    uint32_t *word = cursor_element(&memory->out, address, WORD);
    if (word)
        __atomic_store_n(word, value, __ATOMIC_SEQ_CST);
    return word != NULL;
}

/* The program may remap the memory during a pause, so it is looked up again afterwards. */
static bool rest(struct kernel_memory *memory, uint64_t ns)
{
    if (ns >= GPU_POLL_NS) {
        cursor_close(&memory->in);
        cursor_close(&memory->out);
    }
    return gpu_pause(memory->in.context, ns);
}

static void wait_u32(const uint64_t *arguments, struct kernel_memory *memory)
{
    uint64_t start = gpu_clock_ns();
    uint32_t seen;
    while (load(memory, arguments[0], &seen)) {
        bool arrived = seen == (uint32_t)arguments[1];
        if (arrived || gpu_clock_ns() - start > arguments[4]) {
            store(memory, arguments[2], arrived ? (uint32_t)arguments[3] : GAVE_UP);
            return;
        }
        if (!rest(memory, GPU_POLL_NS))
            return;
    }
}

static void count_u32(const uint64_t *arguments, struct kernel_memory *memory)
{
    for (uint64_t value = arguments[1]; value <= arguments[2]; value++)
        if (!store(memory, arguments[0], (uint32_t)value) || value == arguments[2] ||
            !rest(memory, arguments[3]))
            return;
}

/* Reads in bursts, to catch a torn word without taking a whole core from the writer. */
static void watch_u32(const uint64_t *arguments, struct kernel_memory *memory)
{
    const unsigned burst = 4096;
    uint64_t start = gpu_clock_ns();
    uint32_t before = 0, seen, torn = 0;
    for (unsigned reads = 1; load(memory, arguments[0], &seen); reads++) {
        torn += seen < before;
        before = seen;
        bool rests = reads % burst == 0;
        if (seen == (uint32_t)arguments[1] || (rests && gpu_clock_ns() - start > arguments[3])) {
            store(memory, arguments[2], torn);
            return;
        }
        if (rests && !rest(memory, GPU_POLL_NS))
            return;
    }
}

/* (dst, texture, width, height), for tests/graphics. A height of 0 stands for one dimension. */
static void fetch_u32(const uint64_t *arguments, struct kernel_memory *memory)
{
    CUDA_RESOURCE_DESC resource = {0};
    pthread_mutex_lock(&sim_lock);
    texture_describe(&resource, arguments[1]);
    pthread_mutex_unlock(&sim_lock);
    for (size_t y = 0; y < larger(arguments[3], 1); y++) {
        uint64_t row = resource.res.pitch2D.devPtr + y * resource.res.pitch2D.pitchInBytes;
        add_words(memory, (uint64_t[]){arguments[0] + y * arguments[2] * WORD, row}, NULL,
                  arguments[2], 0);
    }
}

static const struct kernel kernels[] = {
    {"pinshim_fill_u32", fill_u32},   {"pinshim_add_u32", add_u32},
    {"pinshim_sum_u32", sum_u32},     {"pinshim_add_u8", add_u8},
    {"pinshim_wait_u32", wait_u32},   {"pinshim_count_u32", count_u32},
    {"pinshim_watch_u32", watch_u32}, {"pinshim_fill_u32_wide", fill_u32},
    {"pinshim_add_span", add_span},   {"pinshim_fetch_u32", fetch_u32},
};

const struct kernel *kernel_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        char mangled[64];
        size_t digits = (size_t)snprintf(mangled, sizeof mangled, "%zu", strlen(kernels[i].name));
        (void)stpcpy(mangled + digits, kernels[i].name);
        if (strcmp(name, kernels[i].name) == 0 ||
            (!strncmp(name, "_Z", 2) && strstr(name, mangled)))
            return &kernels[i];
    }
    return NULL;
}

void kernel_run(const struct launch *launch, CUcontext context)
{
    struct kernel_memory memory = {
        {.context = context, .write = true}, {.context = context}, {.context = context}};
    launch->kernel->run(launch->arguments, &memory);
    cursor_close(&memory.out);
    cursor_close(&memory.in);
    cursor_close(&memory.second_in);
}
