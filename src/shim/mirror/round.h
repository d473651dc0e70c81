/*
 * Carries the changes of many mirrors one way, so that no flag shows before the data that was
 * written ahead of it. LOCK_MIRRORS guards the list of mirrors, and each of them.
 *
 * A pass carries all but the possible flags (twin.h). If the writer may still be at work, those are
 * read anew and every mirror is passed after that, until no new one is found. All data that was
 * written before they were read has then been carried, and they are stored.
 */
#ifndef PINSHIM_MIRROR_ROUND_H
#define PINSHIM_MIRROR_ROUND_H

#include "report/totals.h"
#include "shim/mirror/mirror.h"

enum mirror_class {
    SMALL_MIRRORS,
    LARGE_MIRRORS,
    MIRROR_CLASSES
};

static inline enum mirror_class mirror_class(const struct mirror *mirror)
{
    return mirror->sides.size <= SMALL_MIRROR ? SMALL_MIRRORS : LARGE_MIRRORS;
}

/* How far a flag in a mirror must be followed up. */
enum follow_up {
    FOLLOW_NONE, /* nobody is writing it, or nobody can be polling for it */
    FOLLOW_OWN,  /* its data lies in a small mirror, or in another of which this is said */
    FOLLOW_ALL
};

struct round {
    bool pulls;
    bool is_sweep;       /* lets every other round go first, and gives up if a mirror is closing */
    struct mirror *only; /* the one mirror of the first pass, or NULL */
    /* The bytes that the first pass takes. It is called as the pass comes to the mirror. */
    struct stretch (*select)(struct round *round, struct mirror *mirror);
    enum follow_up (*follow_up)(const struct round *round, const struct mirror *mirror);
    /* Either may be NULL. For a mirror that the pass took; for every one, once all is stored. */
    void (*passed)(struct round *round, struct mirror *mirror);
    void (*finish)(struct round *round, struct mirror *mirror);

    uint64_t number; /* these are set by round_run */
    bool changed, stored_lone_flag;
};

/* Brackets all the rest. False if the lock is stranded by an exit from a signal handler. */
bool rounds_enter(struct fault_scope *scope);
void rounds_leave(const struct fault_scope *scope);

/* Rounds see only the mirrors that were added. Removing one waits until no round is under way. */
void rounds_add(struct mirror *mirror);
void rounds_remove(struct mirror *mirror);
struct mirror *rounds_first(enum mirror_class which);

/* It drops the lock now and then for a sweep, and under --reach arguments. */
void round_run(struct round *round, enum counter counter);

#endif
