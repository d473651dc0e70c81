/* Queues a copy between pageable memory and the device in steps, through a staging buffer. */
#include "shim/gpu/staging.h"
#include "shim/transfer/submit.h"
#include "util/report.h"

struct chain {
    const struct transfer *transfer;
    struct staging *staging;
    struct lease buffer;
    CUstream stream;
};

static size_t room(void *data, enum side side, uintptr_t address)
{
    const struct chain *chain = data;

    (void)address;
    return transfer_is_pageable(chain->transfer, side) ? STAGING_BYTES : SIZE_MAX - 1;
}

static CUresult queue_on_cpu(const struct chain *chain, const struct box *part)
{
    const struct operand *to = &part->ends[TO];
    const struct operand *from = &part->ends[FROM];

    return staging_queue(chain->staging,
                         &(struct rows){to->address, from->address, to->pitch, to->pitch * to->rows,
                                        from->pitch, from->pitch * from->rows, part->width,
                                        part->height, part->depth});
}

/* The buffer takes the layout of the pageable end, so one box describes both steps. */
static CUresult queue_steps(void *data, const struct box *part)
{
    const struct chain *chain = data;
    enum side side = transfer_is_pageable(chain->transfer, FROM) ? FROM : TO;

    struct box on_cpu = *part;
    struct box on_gpu = *part;

    on_gpu.ends[side].type = CU_MEMORYTYPE_HOST;
    on_gpu.ends[side].address = chain->buffer.host;
    on_cpu.ends[side == FROM ? TO : FROM] = on_gpu.ends[side];

    report_count(side == FROM ? COUNT_pinned_bytes_written : COUNT_pinned_bytes_read,
                 box_bytes(part));
    CUresult result =
        side == FROM ? queue_on_cpu(chain, &on_cpu) : submit_part(chain->stream, &on_gpu);
    if (result)
        return result;
    return side == FROM ? submit_part(chain->stream, &on_gpu) : queue_on_cpu(chain, &on_cpu);
}

CUresult submit_staged(const struct transfer *transfer, CUstream stream)
{
    struct chain chain = {.transfer = transfer, .stream = stream};
    CUresult result = staging_open(stream, &chain.staging, &chain.buffer);

    if (result)
        return result;
    report_count(COUNT_staged_copies, 1);
    result = box_split(&transfer->box, &(struct splitter){room, queue_steps, &chain});
    staging_close(chain.staging);
    return result;
}
