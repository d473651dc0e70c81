/*
 * Keeps the end of a context apart from other threads' calls that use it or count its references. A
 * driver need not survive being given a context that has ended, and gives its handle to the next.
 * LOCK_CONTEXTS guards the loans.
 */
#ifndef PINSHIM_GPU_CONTEXT_LOAN_H
#define PINSHIM_GPU_CONTEXT_LOAN_H

#include "shim/gpu/abi.h"

#include <stdbool.h>
#include <sys/queue.h>

struct context_loan {
    LIST_ENTRY(context_loan) link;
    CUcontext context;
};

/*
 * False while the context is being ended. It may have ended before: so borrow it under the lock of
 * the list that it was found in, or check afterwards. NULL needs no loan.
 */
bool context_borrow(struct context_loan *loan, CUcontext context);
/* Waits until it has ended, or survived. */
void context_await_loan(struct context_loan *loan, CUcontext context);
void context_repay(struct context_loan *loan);
/* A loan that is empty at first, and repaid at the end of the block. */
#define LOAN(name) struct context_loan name __attribute__((cleanup(context_repay))) = {0}

/*
 * One thread at a time may try to end a context, until it repays `turn`. Otherwise a later release
 * could reach the driver first, and leave its ranges to an end that knows nothing of them.
 */
void context_await_turn_to_end(struct context_loan *turn, CUcontext context);
/*
 * Under LOCK_POLLING: gives no more loans of the context until called with NULL, and waits for
 * those that are out. That wait is bounded. A borrower that takes long is waiting in the driver,
 * perhaps for a kernel that waits for this thread, or has called exit from a signal handler.
 */
void context_recall_loans(CUcontext context);

#endif
