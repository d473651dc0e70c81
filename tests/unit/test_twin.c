#include "shim/mirror/twin.h"
#include "unit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum {
    BYTES = 8 * TWIN_LINE,
    FORMS = 3
};

static struct sides {
    _Alignas(TWIN_LINE) uint8_t host[BYTES], twin[BYTES], pinned[BYTES];
} live;

/* Each form that this CPU has; the fastest stands in for one that it lacks. */
static struct twin_pass run(int form, enum twin_way way, size_t from, size_t to)
{
    const struct twin_pass whole = {.way = way,
                                    .host = (uintptr_t)live.host,
                                    .twin = (uintptr_t)live.twin,
                                    .pinned = (uintptr_t)live.pinned};
    struct twin_pass pass = twin_pass_part(&whole, from, to);

    if (form == 0)
        twin_carry_scalar(&pass);
    else if (form == 1)
        twin_carry_vector(&pass);
    else
        twin_carry(&pass);
    return pass;
}

static void scatter(uint8_t *bytes, uint64_t *seed)
{
    uint64_t one_in = 1 << next_random(seed) % 8;

    for (size_t i = 0; i < BYTES; i++)
        if (next_random(seed) % one_in == 0)
            bytes[i] = (uint8_t)next_random(seed);
}

/* The definition, a byte at a time. */
static void reference(struct sides *sides, enum twin_way way, size_t from, size_t to)
{
    const uint8_t *source = way == TWIN_PULL ? sides->pinned : sides->host;
    uint8_t *target = way == TWIN_PULL ? sides->host : sides->pinned;

    for (size_t i = from; i < to; i++)
        if (source[i] != sides->twin[i])
            target[i] = sides->twin[i] = source[i];
}

START_TEST(every_form_moves_exactly_the_changed_bytes)
{
    uint64_t seed = 3;

    for (int round = 0; round < 6000; round++) {
        enum twin_way way = round % 3;
        size_t from = next_random(&seed) % BYTES;
        size_t to = from + next_random(&seed) % (BYTES - from + 1);

        scatter(live.twin, &seed);
        memcpy(live.host, live.twin, BYTES);
        memcpy(live.pinned, live.twin, BYTES);
        scatter(live.host, &seed);
        scatter(live.pinned, &seed);
        if (way == TWIN_PUSH)
            memcpy(live.pinned + from, live.twin + from, to - from);

        struct sides expected = live;
        reference(&expected, way, from, to);
        struct twin_pass done = run(_i, way, from, to);
        if (memcmp(&live, &expected, sizeof live) != 0)
            ck_abort_msg("round %d: wrong bytes in %zu to %zu", round, from, to);
        if (way != TWIN_PUSH_SHARED && done.pinned_read != (way == TWIN_PULL ? to - from : 0))
            ck_abort_msg("round %d: %zu pinned bytes read", round, done.pinned_read);
    }
}
END_TEST

enum {
    STEPS = 200000,
    WORD_AT = 2 * TWIN_LINE
};
static atomic_bool done;

/* Counts in the two middle bytes of a word whose outer bytes the GPU keeps changing. */
UNCHECKED static void *count_on_the_host(void *lost)
{
    volatile uint16_t *counter = (volatile uint16_t *)(live.host + WORD_AT + 2);

    for (uint16_t next = 1; !done; next++) {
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
        run(_i, TWIN_PULL, WORD_AT, WORD_AT + TWIN_LINE);
    }
    done = true;
    pthread_join(host, NULL);
    ck_assert_uint_eq(lost, 0);
    ck_assert_uint_eq(live.host[WORD_AT + 7], STEPS % 256);
}
END_TEST

/* Both values have bytes in common, so that a pass finds only some of the word changed. */
static const uint64_t values[] = {0, 0x01000000ff0000ffULL};

UNCHECKED static void *watch_a_word(void *word)
{
    while (!done) {
        uint64_t seen = *(volatile uint64_t *)word;
        if (seen != values[0] && seen != values[1])
            return word;
    }
    return NULL;
}

START_TEST(no_word_is_seen_torn)
{
    enum twin_way way = _i / FORMS;
    uint8_t *source = way == TWIN_PULL ? live.pinned : live.host;
    pthread_t watcher;
    void *torn;

    ck_assert_int_eq(pthread_create(&watcher, NULL, watch_a_word,
                                    (way == TWIN_PULL ? live.host : live.pinned) + WORD_AT),
                     0);
    for (int step = 0; step < STEPS; step++) {
        memcpy(source + WORD_AT, &values[step % 2], sizeof values[0]);
        run(_i % FORMS, way, WORD_AT, WORD_AT + TWIN_LINE);
    }
    done = true;
    pthread_join(watcher, &torn);
    ck_assert(!torn);
}
END_TEST

void add_twin_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_form_moves_exactly_the_changed_bytes, 0, FORMS);
    tcase_add_loop_test(tests, a_pull_never_undoes_a_neighbouring_write, 0, FORMS);
    tcase_add_loop_test(tests, no_word_is_seen_torn, 0, 3 * FORMS);
}
