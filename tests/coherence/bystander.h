/*
 * Threads with habits that make a swap of pages hard. Each works in pages of its own, and counts
 * whatever it notices there. They belong to the case's thread; there is no lock.
 */
#ifndef PINSHIM_COHERENCE_BYSTANDER_H
#define PINSHIM_COHERENCE_BYSTANDER_H

#include "support/support.h"

#define BYSTANDER_PAGES (512 * KIB)

enum habit {
    BLOCKS_SIGNALS,
    UNBLOCKS_IN_PPOLL,
    WAITS_FOR_SIGNALS,
    WAITS_IN_EPOLL,
    RUNS_ON_A_COROUTINE,
    RUNS_ON_A_SIGNAL_STACK,
    READS_A_PIPE,
    SLEEPS_ON_A_FUTEX,
    STARTS_THREADS,
    /* These need the process's handlers to themselves, and a disk. */
    SETS_A_FAULT_HANDLER,
    READS_A_DISK_DIRECTLY,
};

/* Returns once it has made a round. It is stopped when the case ends. */
struct bystander *bystander_start(enum habit habit, uint8_t *pages);
/* Waits for two more rounds, so that one has begun since the call. */
void bystander_await_round(struct bystander *bystander);
/* Stops it, and fails the case if it has noticed anything. */
void bystander_finish(struct bystander *bystander);

#endif
