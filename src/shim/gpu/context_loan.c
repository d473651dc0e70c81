#include "shim/gpu/context_loan.h"

#include "os/basics.h"
#include "os/lifecycle.h"
#include "os/lock.h"

#include <unistd.h>

enum {
    NAP_MICROSECONDS = 100,
    PATIENCE_NS = 500000000
};

NOT_INHERITED static LIST_HEAD(loans, context_loan) loans, turns;
NOT_INHERITED static CUcontext recalled;

bool context_borrow(struct context_loan *loan, CUcontext context)
{
    if (!context)
        return true;

    HOLD(LOCK_CONTEXTS);
    if (context == recalled)
        return false;
    loan->context = context;
    LIST_INSERT_HEAD(&loans, loan, link);
    return true;
}

void context_await_loan(struct context_loan *loan, CUcontext context)
{
    DEFER_CANCELLATION();

    while (!context_borrow(loan, context))
        usleep(NAP_MICROSECONDS);
}

void context_repay(struct context_loan *loan)
{
    if (!loan->context)
        return;

    HOLD(LOCK_CONTEXTS);
    LIST_REMOVE(loan, link);
}

static bool is_among(const struct loans *list, CUcontext context)
{
    const struct context_loan *loan;

    LIST_FOREACH (loan, list, link)
        if (loan->context == context)
            return true;
    return false;
}

static bool take_turn(struct context_loan *turn, CUcontext context)
{
    HOLD(LOCK_CONTEXTS);

    if (is_among(&turns, context))
        return false;
    turn->context = context;
    LIST_INSERT_HEAD(&turns, turn, link);
    return true;
}

void context_await_turn_to_end(struct context_loan *turn, CUcontext context)
{
    while (!take_turn(turn, context))
        usleep(NAP_MICROSECONDS);
}

/* Returns whether a loan is still out. */
static bool recall(CUcontext context)
{
    HOLD(LOCK_CONTEXTS);

    recalled = context;
    return is_among(&loans, context);
}

void context_recall_loans(CUcontext context)
{
    for (uint64_t end = nanoseconds() + PATIENCE_NS; recall(context) && nanoseconds() < end;)
        usleep(NAP_MICROSECONDS);
}
