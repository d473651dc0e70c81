/* What order/ knows of a stream while it has a timeline. All of it is zero at first. No lock. */
#ifndef PINSHIM_ORDER_STREAM_ORDER_H
#define PINSHIM_ORDER_STREAM_ORDER_H

#include "shim/gpu/timeline.h"

struct __attribute__((may_alias)) stream_order {
    /* Host functions that are queued and have not ended: the program's, and the shim's. */
    atomic_int program_callbacks, host_steps;
    atomic_uint pushes_queued, pushes_begun; /* by those host functions */
    _Atomic uint64_t push_awaited;           /* the last shared push that the stream waits for */
    _Atomic uint64_t pulled_after;           /* so much work that may write a mirror; see work.c */
    atomic_uint awaits, awaits_paid; /* its waits for a signal, and those with a push behind */
    atomic_uint last_step;           /* its number among those of all streams */
    atomic_bool is_non_blocking;     /* as far as is known */
    atomic_bool is_stuck;            /* a caller has waited for it in vain */
};

_Static_assert(sizeof(struct stream_order) <= sizeof((struct timeline *)0)->user_data,
               "a timeline must have room for it");

static inline struct stream_order *order_of(const struct timeline *timeline)
{
    return (struct stream_order *)timeline->user_data;
}

#endif
