#include "shim/mirror/twin.h"
#include "unit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum {
    BYTES = 8 * TWIN_LINE
};

static struct sides {
    _Alignas(TWIN_LINE) uint8_t host[BYTES], twin[BYTES], pinned[BYTES];
} live;

static uint8_t gpu_bytes[BYTES / TWIN_WORD];
static struct twin_flags flags;
static struct twin_sides sides;

/* A pass that lists possible flags, and stores none of them. */
static struct twin_pass list_flags(struct twin_flags *list, enum twin_way way, size_t from,
                                   size_t to)
{
    struct twin_pass pass = {.way = way, .sides = &sides, .from = from, .to = to, .flags = list};

    sides = (struct twin_sides){(uintptr_t)live.host, (uintptr_t)live.twin, (uintptr_t)live.pinned,
                                BYTES, gpu_bytes};
    twin_carry(&pass);
    return pass;
}

static struct twin_pass run(int with_flags, enum twin_way way, size_t from, size_t to)
{
    flags.count = 0;

    struct twin_pass pass = list_flags(with_flags ? &flags : NULL, way, from, to);
    twin_flags_store(&flags);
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
static void reference(struct sides *all, enum twin_way way, size_t from, size_t to)
{
    const uint8_t *source = way == TWIN_PULL ? all->pinned : all->host;
    uint8_t *target = way == TWIN_PULL ? all->host : all->pinned;

    for (size_t i = from; i < to; i++)
        if (source[i] != all->twin[i])
            target[i] = all->twin[i] = source[i];
}

START_TEST(a_pass_moves_exactly_the_changed_bytes)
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
    enum twin_way way = _i / 2;
    uint8_t *source = way == TWIN_PULL ? live.pinned : live.host;
    pthread_t watcher;
    void *torn;

    ck_assert_int_eq(pthread_create(&watcher, NULL, watch_a_word,
                                    (way == TWIN_PULL ? live.host : live.pinned) + WORD_AT),
                     0);
    for (int step = 0; step < STEPS; step++) {
        memcpy(source + WORD_AT, &values[step % 2], sizeof values[0]);
        run(_i % 2, way, WORD_AT, WORD_AT + TWIN_LINE);
    }
    done = true;
    pthread_join(watcher, &torn);
    ck_assert(!torn);
}
END_TEST

START_TEST(the_ends_of_a_run_and_lone_changes_wait_and_are_left_alone_once_known)
{
    memset(live.pinned + 64, 1, 128);
    live.pinned[300] = 1;
    list_flags(&flags, TWIN_PULL, 0, BYTES);
    for (size_t i = 0; i < BYTES; i++)
        ck_assert_uint_eq(live.host[i], i >= 80 && i < 176);

    flags.known = flags.count;
    memset(live.pinned + 256, 2, 128);
    list_flags(&flags, TWIN_PULL, 0, BYTES);
    ck_assert_uint_eq(live.host[300], 0);
    twin_flags_store(&flags);
    ck_assert_uint_eq(live.host[300], 1);
    ck_assert_uint_eq(live.host[64] + live.host[191], 2);
}
END_TEST

/* Counts in a byte, as a kernel would. A store over it with an older count shows at the next step.
 */
UNCHECKED static void *count_on_the_gpu(void *lost)
{
    volatile uint8_t *counter = live.pinned + WORD_AT + 1;

    while (!done) {
        uint8_t before = *counter;
        *counter = before + 1;
        for (int look = 0; look < 200; look++)
            *(size_t *)lost += *counter == before;
    }
    return NULL;
}

START_TEST(a_push_never_undoes_a_byte_of_the_gpus_between_two_of_the_hosts)
{
    pthread_t gpu;
    size_t lost = 0;

    live.pinned[WORD_AT + 1] = 1;
    run(0, TWIN_PULL, WORD_AT, WORD_AT + TWIN_LINE);
    ck_assert_int_eq(pthread_create(&gpu, NULL, count_on_the_gpu, &lost), 0);
    for (int step = 1; step <= STEPS; step++) {
        live.host[WORD_AT] = live.host[WORD_AT + 2] = (uint8_t)step;
        run(0, TWIN_PULL, WORD_AT, WORD_AT + TWIN_WORD);
        run(0, TWIN_PUSH_SHARED, WORD_AT, WORD_AT + TWIN_WORD);
    }
    done = true;
    pthread_join(gpu, NULL);
    ck_assert_uint_eq(lost, 0);
}
END_TEST

void add_twin_tests(TCase *tests)
{
    tcase_add_test(tests, the_ends_of_a_run_and_lone_changes_wait_and_are_left_alone_once_known);
    tcase_add_test(tests, a_push_never_undoes_a_byte_of_the_gpus_between_two_of_the_hosts);
    tcase_add_loop_test(tests, a_pass_moves_exactly_the_changed_bytes, 0, 2);
    tcase_add_loop_test(tests, a_pull_never_undoes_a_neighbouring_write, 0, 2);
    tcase_add_loop_test(tests, no_word_is_seen_torn, 0, 3 * 2);
}
