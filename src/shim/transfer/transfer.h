/*
 * A box, together with the rescued ranges at its two ends, which stay in use until it is
 * closed. It checks what the driver would check of a registered range, and translates addresses.
 */
#ifndef PINSHIM_TRANSFER_TRANSFER_H
#define PINSHIM_TRANSFER_TRANSFER_H

#include "shim/order/work.h"
#include "shim/registry/registry.h"
#include "shim/transfer/box.h"

struct transfer {
    struct box box;
    struct transfer_end {
        struct range *range; /* NULL if this end is not in a rescued one */
        uintptr_t first;     /* the first byte touched, as the program addressed it */
        size_t offset, size; /* within the range */
    } ends[SIDES];
    enum side cpu_side; /* an end that the GPU cannot reach; SIDES if there is none */
};

/* Makes the promotions that the box calls for. No range may be in use by this thread. */
CUresult transfer_prepare(const struct box *box, bool for_graph);
/* On failure it is closed. */
CUresult transfer_open(struct transfer *transfer, const struct box *box, bool holding_another);
void transfer_close(struct transfer *transfer);

static inline bool transfer_is_rescued(const struct transfer *transfer)
{
    return transfer->ends[FROM].range || transfer->ends[TO].range;
}

/* The driver makes every copy from host memory to host memory a blocking one. */
bool transfer_stays_on_host(const struct transfer *transfer);
bool transfer_has_seams(const struct transfer *transfer);

/* work_touches and work_touched, for both ends. */
void transfer_touches(const struct transfer *transfer, const struct work *work);
CUresult transfer_touched(const struct transfer *transfer, struct work *work);

/* True if the program's own call can make the transfer, with the addresses in `translated`. */
bool transfer_as_one(const struct transfer *transfer, struct box *translated);
/* Otherwise: the checks that the driver would have made of the whole, then each part in turn. */
CUresult transfer_check_whole(const struct transfer *transfer);
typedef CUresult part_fn(void *data, const struct box *part);
CUresult transfer_in_parts(const struct transfer *transfer, part_fn *emit_part, void *data);

/* Bytes in one element of an array; 0 if its format is unknown here. */
size_t array_element_size(CUarray array, CUDA_ARRAY3D_DESCRIPTOR *descriptor);

#endif
