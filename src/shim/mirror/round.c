#include "shim/mirror/round.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "report/report.h"

#include <stdlib.h>

/* What a sweep compares before it lets a launch or a wait have the lock. */
#define SWEEP_SLICE (256 * KIB)
/* A writer that never rests must not hold up a launch: this much is compared after the two passes
 * that are always made. A sweep holds nobody up, and makes more. */
#define FOLLOW_UP_BYTES (32 * MIB)
enum {
    SWEEP_PASSES = 4,
    MOST_PASSES = 16
};

struct progress {
    struct round *round;
    struct twin_flags *flags; /* NULL without memory */
    int pass;
    size_t compared;
    enum follow_up reach;          /* the widest that any flag has called for */
    const struct mirror *last_due; /* to be passed again, and every other before it; or NULL */
    size_t listed;                 /* flags that no pass is still filling in */
    LIST_ENTRY(progress) link;
};

NOT_INHERITED static struct {
    LIST_HEAD(, mirror) mirrors[MIRROR_CLASSES];
    LIST_HEAD(, progress) under_way;
    uint64_t last_number;
    unsigned closing;
} state;

/* For one round at a time, which is the usual case. */
static struct twin_flags first_flags;
static THREAD_LOCAL bool is_in_round;

bool rounds_enter(struct fault_scope *scope)
{
    if (is_in_round || !lock_take_unless_stranded(LOCK_MIRRORS))
        return false;
    while (state.closing)
        lock_wait(LOCK_MIRRORS);
    fault_scope_open(scope);
    return true;
}

void rounds_leave(const struct fault_scope *scope)
{
    fault_scope_close(scope);
    lock_drop(LOCK_MIRRORS);
}

void rounds_add(struct mirror *mirror)
{
    if (!mirror->listed)
        LIST_INSERT_HEAD(&state.mirrors[mirror_class(mirror)], mirror, link);
    mirror->listed = true;
}

void rounds_remove(struct mirror *mirror)
{
    if (!mirror->listed)
        return;
    state.closing++;
    while (!LIST_EMPTY(&state.under_way))
        lock_wait(LOCK_MIRRORS);
    LIST_REMOVE(mirror, link);
    mirror->listed = false;
    if (!--state.closing)
        lock_notify(LOCK_MIRRORS);
}

struct mirror *rounds_first(enum mirror_class which)
{
    return LIST_FIRST(&state.mirrors[which]);
}

static bool gives_up(const struct round *round)
{
    return round->is_sweep && state.closing;
}

static enum twin_way way_for(const struct round *round, const struct mirror *mirror,
                             struct stretch stretch)
{
    if (round->pulls)
        return TWIN_PULL;
    return stretch_is_empty(stretch_within(stretch, mirror->gpu_may_write)) ? TWIN_PUSH
                                                                            : TWIN_PUSH_SHARED;
}

static size_t flag_count(const struct progress *progress)
{
    return progress->flags ? progress->flags->count : 0;
}

/* The last flag takes its place, so go through them backwards. */
static void drop_flag(struct progress *progress, size_t index)
{
    progress->listed = --progress->flags->count;
    progress->flags->items[index] = progress->flags->items[progress->listed];
}

static uint64_t bit_of(const struct progress *progress)
{
    return 1ULL << progress->round->number % 64;
}

/* The flags that other rounds hold, to store them the same way. */
#define EACH_RIVAL_FLAG(flag, own)                                                         \
    for (struct progress *rival = LIST_FIRST(&state.under_way); rival;                     \
         rival = LIST_NEXT(rival, link))                                                   \
        if (rival != (own) && rival->listed && rival->round->pulls == (own)->round->pulls) \
            for (struct twin_flag *flag = rival->flags->items;                             \
                 (flag) < rival->flags->items + rival->listed; (flag)++)

/* The twin cannot tell a rival that its value is old: a flag may have gone back since. */
static void overtake(const struct progress *progress, const struct twin_sides *sides,
                     struct stretch stretch, bool is_first_pass)
{
    EACH_RIVAL_FLAG (flag, progress) {
        if (flag->sides != sides || flag->to <= stretch.from || flag->from >= stretch.to)
            continue;

        bool takes = is_first_pass && flag->from >= stretch.from && flag->to <= stretch.to;
        flag->was_overtaken = true;
        flag->takers |= takes ? bit_of(progress) : 0;
        flag->is_touched |= !takes || !progress->round->is_sweep;
    }
}

/* Under --reach arguments, threads compare different large mirrors side by side. */
static void carry(struct progress *progress, struct mirror *mirror, struct stretch stretch)
{
    struct round *round = progress->round;
    bool is_large = mirror_class(mirror) == LARGE_MIRRORS;
    bool aside = is_large && settings()->reach == REACH_ARGUMENTS;

    while (!stretch_is_empty(stretch) && !gives_up(round)) {
        /* A slice ends on a line, so that no word is read in two parts. */
        size_t end =
            round_down(mirror->host + stretch.from + SWEEP_SLICE, TWIN_LINE) - mirror->host;
        struct stretch slice = {stretch.from,
                                round->is_sweep ? min_size(end, stretch.to) : stretch.to};

        while (mirror->being_compared)
            lock_wait(LOCK_MIRRORS);
        enum twin_way way = way_for(round, mirror, slice);
        if (!progress->pass)
            overtake(progress, &mirror->sides, slice, true);
        if ((mirror->being_compared = aside))
            lock_drop(LOCK_MIRRORS);
        round->changed |= mirror_carry(mirror, way, slice, progress->flags);
        if (aside)
            lock_take(LOCK_MIRRORS);
        progress->listed = flag_count(progress);
        if (aside) {
            mirror->being_compared = false;
            lock_notify(LOCK_MIRRORS);
        } else if (is_large && round->is_sweep) {
            lock_drop(LOCK_MIRRORS);
            lock_take(LOCK_MIRRORS);
        }
        progress->compared += slice.to - slice.from;
        stretch.from = slice.to;
    }
}

/* Small mirrors come first, so that their flags find room in the list. */
static struct mirror *next_mirror(const struct mirror *only, const struct mirror *mirror)
{
    struct mirror *next = mirror ? LIST_NEXT(mirror, link) : rounds_first(SMALL_MIRRORS);

    if (only)
        return mirror ? NULL : (struct mirror *)only;
    return next || (mirror && mirror_class(mirror) == LARGE_MIRRORS) ? next
                                                                     : rounds_first(LARGE_MIRRORS);
}

#define EACH_MIRROR(mirror, only) \
    for (struct mirror *mirror = NULL; (mirror = next_mirror(only, mirror));)

/* Waits until no other round is comparing a mirror in which a flag lies. */
static void await_flags(const struct progress *progress)
{
    for (size_t i = 0; i < flag_count(progress); i++) {
        if (mirror_of(progress->flags->items[i].sides)->being_compared) {
            lock_wait(LOCK_MIRRORS);
            i = SIZE_MAX;
        }
    }
}

/*
 * Calls `access` on each flag, or only on those that are not current. One that faults is dropped.
 * The likeliest flag comes first: a later pass skips the ends of its data, which must be no older.
 */
static void each_flag(struct progress *progress, void (*access)(void *), bool only_stale)
{
    struct twin_flags *flags = progress->flags;
    struct fault fault;

    for (enum flag_rank rank = FLAG_RANKS; flag_count(progress) && rank--;) {
        for (size_t i = flag_count(progress); i--;) {
            struct twin_flag *flag = &flags->items[i];
            if (flag->rank != rank || (only_stale && twin_flag_is_current(flag)) ||
                fault_try(access, flag, &fault))
                continue;
            mirror_note_fault(mirror_of(flag->sides), flag->way, &fault);
            drop_flag(progress, i);
        }
        twin_fence();
    }
}

/* What the flags call for that the last pass found, or that another round has meddled with. */
static enum follow_up follow_up_needed(const struct progress *progress)
{
    enum follow_up most = FOLLOW_NONE;

    await_flags(progress);
    for (size_t i = 0; i < flag_count(progress); i++) {
        const struct twin_flag *flag = &progress->flags->items[i];
        if (i >= progress->flags->known || !twin_flag_is_current(flag))
            most =
                max_size(most, progress->round->follow_up(progress->round, mirror_of(flag->sides)));
    }
    return most;
}

static struct stretch stretch_to_follow(const struct round *round, const struct mirror *mirror,
                                        enum follow_up reach)
{
    if (reach == FOLLOW_NONE || (reach == FOLLOW_OWN && mirror_class(mirror) == LARGE_MIRRORS &&
                                 round->follow_up(round, mirror) != FOLLOW_OWN))
        return (struct stretch){0};
    return round->pulls ? mirror->gpu_may_write : mirror->in_use;
}

static bool may_pass_again(const struct progress *progress)
{
    int next = progress->pass + 1;

    return next < (progress->round->is_sweep ? SWEEP_PASSES : 2) ||
           (next < MOST_PASSES && progress->compared < FOLLOW_UP_BYTES);
}

/* If new flags call for it, reads all anew. Every mirror must then be passed once more. */
static void look_at_flags(struct progress *progress, const struct mirror *passed)
{
    enum follow_up needed = may_pass_again(progress) ? follow_up_needed(progress) : FOLLOW_NONE;

    if (needed == FOLLOW_NONE)
        return;
    progress->reach = max_size(progress->reach, needed);
    progress->last_due = passed;
    each_flag(progress, twin_flag_read, false);
    progress->flags->known = progress->flags->count;
    twin_fence();
}

/*
 * Goes round the mirrors until it has come back to the last one in which it found new flags. In the
 * first pass, the mirrors after that one count too. Small ones are looked at together.
 */
static void carry_all_but_flags(struct progress *progress)
{
    struct round *round = progress->round;

    for (int pass = 0;; pass = ++progress->pass) {
        EACH_MIRROR (mirror, pass ? NULL : round->only) {
            struct stretch first = pass ? (struct stretch){0} : round->select(round, mirror);
            carry(progress, mirror, first);
            if (round->passed && !stretch_is_empty(first))
                round->passed(round, mirror);

            struct stretch rest = stretch_to_follow(round, mirror, progress->reach);
            if (rest.from < first.from || rest.to > first.to)
                carry(progress, mirror, rest);

            bool was_last = mirror == progress->last_due;
            progress->last_due = was_last ? NULL : progress->last_due;
            if (was_last || (round->only && !pass) || mirror_class(mirror) == LARGE_MIRRORS ||
                !LIST_NEXT(mirror, link))
                look_at_flags(progress, mirror);
            if (was_last && !progress->last_due)
                return;
        }
        if (!progress->last_due)
            return;
        /* A first pass over one mirror has left out those after it too. */
        while (!pass && round->only && next_mirror(NULL, progress->last_due))
            progress->last_due = next_mirror(NULL, progress->last_due);
    }
}

/* A later round stores those. Read anew, they could show before their data. */
static void drop_taken_flags(struct progress *progress)
{
    struct twin_flags *flags = progress->flags;

    for (size_t i = flag_count(progress); i--;)
        if (flags->items[i].is_taken || (progress->round->is_sweep && flags->items[i].takers))
            drop_flag(progress, i);
}

/* After the wait that overtook a flag, the program may have mapped other memory in its place. */
static void drop_homeless_flags(struct progress *progress)
{
    struct twin_flags *flags = progress->flags;

    for (size_t i = progress->round->pulls ? flag_count(progress) : 0; i--;) {
        struct twin_flag *flag = &flags->items[i];
        if (flag->was_overtaken &&
            !mirror_has_its_pages(mirror_of(flag->sides), (struct stretch){flag->from, flag->to}))
            drop_flag(progress, i);
    }
}

/* The ends of data that a rival holds back look like lone changes to every other round. */
static void take_rivals_rank(const struct progress *progress, struct twin_flag *own)
{
    EACH_RIVAL_FLAG (flag, progress)
        if (flag->sides == own->sides && flag->from == own->from && flag->rank < own->rank)
            own->rank = flag->rank;
}

static void store_flags(struct progress *progress)
{
    struct round *round = progress->round;
    struct fault fault;

    await_flags(progress);
    drop_taken_flags(progress);
    each_flag(progress, twin_flag_read, true);
    drop_homeless_flags(progress);
    each_flag(progress, twin_flag_prepare, false);
    for (size_t i = 0; i < flag_count(progress); i++) {
        struct twin_flag *flag = &progress->flags->items[i];
        struct stretch stretch = {flag->from, flag->to};
        flag->way = way_for(round, mirror_of(flag->sides), stretch);
        take_rivals_rank(progress, flag);
        overtake(progress, flag->sides, stretch, false);
        /* A sweep has seen a newer value, and must not take the mirror for finished. */
        mirror_of(flag->sides)->uses += flag->takers != 0;
        round->changed = true;
        round->stored_lone_flag |= flag->rank >= RANK_LONE;
        report_count(COUNT_pinned_bytes_written, round->pulls ? 0 : flag->to - flag->from);
    }
    twin_fence();
    /* If a page was taken away just now, the next round finds what is left. */
    if (flag_count(progress) && !fault_try(twin_flags_store, progress->flags, &fault))
        for (size_t i = 0; i < flag_count(progress); i++)
            mirror_of(progress->flags->items[i].sides)->incomplete = round->pulls;
}

void round_run(struct round *round, enum counter counter)
{
    NOT_INHERITED static bool first_is_taken;
    struct progress progress = {
        .round = round, .flags = first_is_taken ? malloc(sizeof first_flags) : &first_flags};
    uint64_t started = nanoseconds();

    first_is_taken = is_in_round = true;
    if (progress.flags) {
        progress.flags->known = 0;
        progress.flags->count = 0;
    }
    round->number = ++state.last_number;
    LIST_INSERT_HEAD(&state.under_way, &progress, link);

    carry_all_but_flags(&progress);
    if (!gives_up(round)) {
        store_flags(&progress);
        EACH_RIVAL_FLAG (flag, &progress)
            if (flag->takers & bit_of(&progress))
                flag->is_taken = flag->is_touched = true;
        EACH_MIRROR (mirror, round->only)
            if (round->finish)
                round->finish(round, mirror);
    }

    LIST_REMOVE(&progress, link);
    if (LIST_EMPTY(&state.under_way) && state.closing)
        lock_notify(LOCK_MIRRORS);
    is_in_round = false;
    if (progress.flags == &first_flags)
        first_is_taken = false;
    else
        free(progress.flags);
    report_count(counter, 1);
    report_comparing(nanoseconds() - started);
}
