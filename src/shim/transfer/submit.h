/* Puts a copy or a memset on a stream, by whatever means its ranges need. No state. */
#ifndef PINSHIM_TRANSFER_SUBMIT_H
#define PINSHIM_TRANSFER_SUBMIT_H

#include "shim/transfer/transfer.h"

struct queue {
    CUstream stream; /* never NULL */
    bool blocking;   /* the call has no stream argument, and returns when the host's part is done */
};

/*
 * `reissue` makes the program's own call again, with the addresses and offsets of a box. It is NULL
 * for a copy that has no call of its own.
 */
CUresult submit_box(const struct box *box, struct queue queue, part_fn *reissue, void *data);
/* A small copy or memset may set a flag, which must not show before mirrored data. */
enum work_kind submit_kind_of(const struct box *box);

/* The rest is shared with staging.c. */
struct submission {
    const struct transfer *transfer;
    struct work *work;
    bool blocking;
    part_fn *reissue;
    void *data;
    bool may_promote;
    enum need need;
};

CUresult submit_to_driver(const struct submission *submission);
/* Waits for the stream, and lets the host see what it wrote. */
CUresult submit_await(CUstream stream);
/* For a transfer with an end that the CPU must copy. */
CUresult submit_pageable(struct submission *submission);
/* Its answer if it has queued nothing, and wants that end promoted for `need` first. */
#define SUBMIT_AFTER_PROMOTION ((CUresult)-1)

#endif
