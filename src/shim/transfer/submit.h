/* Puts a copy or a memset on a stream, by whatever means its ranges need. No state. */
#ifndef PINSHIM_TRANSFER_SUBMIT_H
#define PINSHIM_TRANSFER_SUBMIT_H

#include "shim/transfer/transfer.h"

struct queue {
    CUstream stream; /* never NULL */
    bool blocking;   /* the call has no stream argument, and returns when the host's part is done */
};

/* `reissue` makes the program's own call again, with the addresses and offsets of a box. */
CUresult submit_box(const struct box *box, struct queue queue, part_fn *reissue, void *data);

struct submission {
    const struct transfer *transfer;
    struct work *work;
    bool blocking;
    part_fn *reissue; /* NULL for a transfer that has no call of its own */
    void *data;
};
/* The same for an open transfer, from within work_queue. */
CUresult submit_open(const struct submission *submission);

/* Its two ways: straight to the driver; and, in pageable.c, for an end that the CPU must copy. */
CUresult submit_to_driver(const struct submission *submission);
CUresult submit_pageable(const struct submission *submission);
/* Waits for the stream, and lets the host see what it wrote. */
CUresult submit_await(CUstream stream);

#endif
