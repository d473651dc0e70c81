#include "shim/mirror/merge.h"
#include "unit.h"

#include <pthread.h>
#include <string.h>

enum {
    BYTES = 8 * MERGE_LINE,
    FORMS = 3
};

static struct sides {
    _Alignas(MERGE_LINE) uint8_t host[BYTES], twin[BYTES], pinned[BYTES];
} live;

/* Each form that this CPU has; the fastest stands in for one that it lacks. */
static struct merge run(int form, enum merge_way way, size_t from, size_t to)
{
    struct merge merge = {way,
                          (uintptr_t)live.host + from,
                          (uintptr_t)live.twin + from,
                          (uintptr_t)live.pinned + from,
                          to - from,
                          0,
                          0};

    if (form == 0)
        merge_scalar(&merge);
    else if (form == 1)
        merge_vector(&merge);
    else
        merge_run(&merge);
    return merge;
}

static void scatter(uint8_t *bytes, uint64_t *seed)
{
    uint64_t one_in = 1 << next_random(seed) % 8;

    for (size_t i = 0; i < BYTES; i++)
        if (next_random(seed) % one_in == 0)
            bytes[i] = (uint8_t)next_random(seed);
}

/* The definition, a byte at a time. */
static void reference(struct sides *sides, enum merge_way way, size_t from, size_t to)
{
    const uint8_t *source = way == MERGE_PULL ? sides->pinned : sides->host;
    uint8_t *target = way == MERGE_PULL ? sides->host : sides->pinned;

    for (size_t i = from; i < to; i++)
        if (source[i] != sides->twin[i])
            target[i] = sides->twin[i] = source[i];
}

START_TEST(every_form_moves_exactly_the_changed_bytes)
{
    uint64_t seed = 3;

    for (int round = 0; round < 6000; round++) {
        enum merge_way way = round % 3;
        size_t from = next_random(&seed) % BYTES;
        size_t to = from + next_random(&seed) % (BYTES - from + 1);

        scatter(live.twin, &seed);
        memcpy(live.host, live.twin, BYTES);
        memcpy(live.pinned, live.twin, BYTES);
        scatter(live.host, &seed);
        scatter(live.pinned, &seed);
        if (way == MERGE_PUSH)
            memcpy(live.pinned + from, live.twin + from, to - from);

        struct sides expected = live;
        reference(&expected, way, from, to);
        struct merge done = run(_i, way, from, to);
        if (memcmp(&live, &expected, sizeof live) != 0)
            ck_abort_msg("round %d: wrong bytes in %zu to %zu", round, from, to);
        if (way != MERGE_PUSH_SHARED && done.pinned_read != (way == MERGE_PULL ? to - from : 0))
            ck_abort_msg("round %d: %zu pinned bytes read", round, done.pinned_read);
    }
}
END_TEST

enum {
    STEPS = 200000,
    WORD_AT = 2 * MERGE_LINE
};
static bool done;

/* Counts in the two middle bytes of a word whose outer bytes the GPU keeps changing. */
UNCHECKED static void *count_on_the_host(void *lost)
{
    volatile uint16_t *counter = (volatile uint16_t *)(live.host + WORD_AT + 2);

    for (uint16_t next = 1; !LOAD(done); next++) {
        *(size_t *)lost += *counter != (uint16_t)(next - 1);
        *counter = next;
    }
    return NULL;
}

START_TEST(a_pull_never_undoes_a_neighbouring_write)
{
    pthread_t host;
    size_t lost = 0;

    ck_assert_int_eq(pthread_create(&host, NULL, count_on_the_host, &lost), 0);
    for (int step = 1; step <= STEPS; step++) {
        live.pinned[WORD_AT] = live.pinned[WORD_AT + 7] = (uint8_t)step;
        run(_i, MERGE_PULL, WORD_AT, WORD_AT + MERGE_LINE);
    }
    STORE(done, true);
    pthread_join(host, NULL);
    ck_assert_uint_eq(lost, 0);
    ck_assert_uint_eq(live.host[WORD_AT + 7], STEPS % 256);
}
END_TEST

/* Both values have bytes in common, so that a merge finds only some of the word changed. */
static const uint64_t values[] = {0, 0x01000000ff0000ffULL};

UNCHECKED static void *watch_a_word(void *word)
{
    while (!LOAD(done)) {
        uint64_t seen = *(volatile uint64_t *)word;
        if (seen != values[0] && seen != values[1])
            return word;
    }
    return NULL;
}

START_TEST(no_word_is_seen_torn)
{
    enum merge_way way = _i / FORMS;
    uint8_t *source = way == MERGE_PULL ? live.pinned : live.host;
    pthread_t watcher;
    void *torn;

    ck_assert_int_eq(pthread_create(&watcher, NULL, watch_a_word,
                                    (way == MERGE_PULL ? live.host : live.pinned) + WORD_AT),
                     0);
    for (int step = 0; step < STEPS; step++) {
        memcpy(source + WORD_AT, &values[step % 2], sizeof values[0]);
        run(_i % FORMS, way, WORD_AT, WORD_AT + MERGE_LINE);
    }
    STORE(done, true);
    pthread_join(watcher, &torn);
    ck_assert(!torn);
}
END_TEST

void add_merge_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_form_moves_exactly_the_changed_bytes, 0, FORMS);
    tcase_add_loop_test(tests, a_pull_never_undoes_a_neighbouring_write, 0, FORMS);
    tcase_add_loop_test(tests, no_word_is_seen_torn, 0, 3 * FORMS);
}
