/*
 * The table of registered byte ranges, by host and by device address. LOCK_TABLE guards the list
 * and who uses or claims each range. Peeking takes no lock, unless it meets a change.
 *
 * Any number of calls may use a range at once. One thread claims it, alone, while it is made,
 * promoted or ended. A thread that uses one range may use a second, but must claim none.
 */
#ifndef PINSHIM_REGISTRY_TABLE_H
#define PINSHIM_REGISTRY_TABLE_H

#include "report/report.h"
#include "shim/strategy/backing.h"

#include <sys/queue.h>

struct range {
    uintptr_t host;
    size_t size;
    unsigned flags; /* as the program gave them */
    CUcontext context;
    uint64_t serial;
    struct backing *backing;
    CUdeviceptr indexed; /* the device address under which the table knows it, or 0 */

    uintptr_t second_mapping; /* of shared memory that the CPU copies: stale.c's */
    struct report_row row;
    atomic_bool sync_memops, host_address_in_graph; /* set by users */
    atomic_bool is_fixed;         /* its pinned memory is not moved to join a neighbour's */
    atomic_bool kernel_reachable; /* by its own device address, or from a neighbour's */
    bool promotion_failed;

    LIST_ENTRY(range) link, claim_link;
    unsigned users;
    bool claimed, exclusive;
};

LIST_HEAD(ranges, range);

static inline bool range_is_writable(const struct range *range)
{
    return range->backing->request.memory.writable &&
           !(range->flags & CU_MEMHOSTREGISTER_READ_ONLY);
}

/* What a lookup tells without using the range. A native one is the driver's to answer for. */
struct range_lookup {
    enum {
        RANGE_NONE,
        RANGE_NATIVE,
        RANGE_RESCUED
    } what;
    uintptr_t start; /* on the side that was asked about */
    size_t size;
    CUdeviceptr device; /* of `start`, once the program has been told it; else 0 */
    bool by_device;
    bool was_asked; /* see table_note_asked */
};

/* Until this is true, no copy or query needs the table. It never turns false again. */
bool table_is_needed(void);
struct range_lookup table_peek(uintptr_t address);
/* The highest range that shares a byte with these host addresses. */
struct range_lookup table_peek_overlap(uintptr_t start, uintptr_t end);

/* The rescued range at a host or device address, and the offset within it; or NULL. */
struct range *table_use(uintptr_t address, size_t *offset, bool using_another);
void table_unuse(struct range *range);

/*
 * Enters a range, claimed and with no backing yet. If it overlaps another, gives
 * ALREADY_REGISTERED and what a lookup of that one gives.
 */
CUresult table_reserve(const struct request *request, struct range **reserved,
                       struct range_lookup *conflict);
/* The range that contains a host address, or NULL. */
struct range *table_claim(uintptr_t host);
/* The same, but NULL too if anybody uses or claims it. */
struct range *table_try_claim(uintptr_t host);
/* Links them through `claim_link`. NULL stands for every context. */
void table_claim_context(CUcontext context, struct ranges *claimed);
void table_unclaim(struct range *range);

/* These two need the claim. Installing fails only if memory runs out, and changes nothing. */
bool table_install(struct range *range, struct backing *backing);
void table_remove(struct range *range);
/* From now on lookups give the device address. Needs a use or the claim. */
void table_publish(struct range *range);
/* Spares later lookups a second search, for the traits that the first one has set. */
void table_note_asked(uintptr_t address);

#endif
