#include "board/sim/work.h"

#include <string.h>

#include "board/sim/context.h"
#include "board/sim/gpu.h"
#include "board/sim/kernel.h"
#include "board/sim/shared_count.h"

static char *reach(struct cursor *cursor, const struct side *side, size_t offset, size_t *size)
{
    uintptr_t address = side->address + offset;
    return side->pageable ? (char *)address : cursor_reach(cursor, address, size);
}

static bool copy_row(const struct copy *copy, size_t row, struct cursor *in, struct cursor *out)
{
    size_t y = row % copy->height, z = row / copy->height;
    size_t from_row = z * copy->from.layer_pitch + y * copy->from.pitch;
    size_t to_row = z * copy->to.layer_pitch + y * copy->to.pitch;
    for (size_t done = 0, size; done < copy->width; done += size) {
        size = copy->width - done;
        const char *from = reach(in, &copy->from, from_row + done, &size);
        char *to = reach(out, &copy->to, to_row + done, &size);
        if (!from || !to)
            return false;
        /* A GPU stores an aligned word whole, and programs poll for one. */
        if (size == sizeof(uint32_t) && ((uintptr_t)to | (uintptr_t)from) % size == 0)
            __atomic_store_n((uint32_t *)to, *(const uint32_t *)from, __ATOMIC_RELAXED);
        else
            memmove(to, from, size);
    }
    return true;
}

void work_run_copy(const struct copy *copy, CUcontext context)
{
    struct cursor in = {.context = context}, out = {.context = context, .write = true};
    for (size_t row = 0; row < copy->height * copy->depth; row++)
        if (!copy_row(copy, row, &in, &out))
            break;
    cursor_close(&in);
    cursor_close(&out);
}

ON_GPU static void fill_elements(void *to, size_t count, unsigned element, unsigned value)
{
    if (element == 1)
        memset(to, (int)value, count);
    for (size_t i = 0; element == 2 && i < count; i++)
        ((uint16_t *)to)[i] = (uint16_t)value;
    for (size_t i = 0; element == 4 && i < count; i++)
        ((uint32_t *)to)[i] = value;
}

static void run_fill(const CUDA_MEMSET_NODE_PARAMS *fill, struct cursor *out)
{
    for (size_t y = 0; y < fill->height; y++) {
        for (size_t x = 0, count; x < fill->width; x += count) {
            count = fill->width - x;
            void *to = cursor_elements(out, fill->dst + y * fill->pitch + x * fill->elementSize,
                                       fill->elementSize, &count);
            if (!to)
                return;
            fill_elements(to, count, fill->elementSize, fill->value);
        }
    }
}

ON_GPU static bool wait_is_over(const struct value_access *access, const void *word)
{
    /* Shifting a 32-bit word to the top lets one signed difference serve both sizes. */
    unsigned shift = 64 - 8 * access->size;
    uint64_t seen = shift ? __atomic_load_n((const uint32_t *)word, __ATOMIC_SEQ_CST)
                          : __atomic_load_n((const uint64_t *)word, __ATOMIC_SEQ_CST);
    switch (access->comparison) {
    case CU_STREAM_WAIT_VALUE_GEQ:
        return (int64_t)((seen - access->value) << shift) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
        return seen == access->value;
    case CU_STREAM_WAIT_VALUE_AND:
        return (seen & access->value) != 0;
    default:
        return ~(seen | access->value) << shift != 0;
    }
}

static void run_wait(const struct value_access *access, struct cursor *cursor)
{
    const void *word;
    cursor->write = false;
    while ((word = cursor_element(cursor, access->address, access->size)) &&
           !wait_is_over(access, word) && gpu_pause(cursor->context, GPU_POLL_NS))
        cursor_close(cursor);
}

ON_GPU static void run_write(const struct value_access *access, struct cursor *cursor)
{
    void *word = cursor_element(cursor, access->address, access->size);
    if (word && access->size == sizeof(uint32_t))
        __atomic_store_n((uint32_t *)word, (uint32_t)access->value, __ATOMIC_SEQ_CST);
    else if (word)
        __atomic_store_n((uint64_t *)word, access->value, __ATOMIC_SEQ_CST);
}

static void run_host(const struct host_call *host, CUresult fault)
{
    if (host->callback)
        host->callback(host->stream, fault, host->data);
    else if (!fault)
        host->function(host->data);
}

void work_run(const struct work *work, CUcontext context)
{
    struct cursor cursor = {.context = context, .write = true};
    if (context->fault && work->kind != WORK_HOST)
        return;
    switch (work->kind) {
    case WORK_NOTHING:
        break;
    case WORK_COPY:
        work_run_copy(&work->copy, context);
        break;
    case WORK_FILL:
        run_fill(&work->fill, &cursor);
        break;
    case WORK_KERNEL:
        kernel_run(&work->launch, context);
        break;
    case WORK_HOST:
        run_host(&work->host, context->fault);
        break;
    case WORK_VALUE:
        (work->value.wait ? run_wait : run_write)(&work->value, &cursor);
        break;
    case WORK_SHARED_COUNT:
        if (work->shared.wait)
            shared_count_await(work->shared.count, work->shared.record, context);
        else
            shared_count_reach(work->shared.count, work->shared.record);
        break;
    }
    cursor_close(&cursor);
}
