#include "os/basics.h"
#include "os/lock.h"
#include "unit.h"
#include "util/spanmap.h"

#include <pthread.h>

/* Slot n may hold the bytes from 16n + 4 up to 16n + 12, which leaves a gap on both sides. */
enum {
    SLOTS = 20000,
    STRIDE = 16
};

static struct spanmap map;
static bool present[SLOTS];

static struct span span_for(size_t slot)
{
    return (struct span){slot * STRIDE + 4, slot * STRIDE + 12, ~slot, &present[slot]};
}

static void toggle(size_t slot)
{
    if (present[slot])
        spanmap_remove(&map, span_for(slot).start);
    else if (!spanmap_insert(&map, span_for(slot)))
        ck_abort_msg("out of memory");
    present[slot] = !present[slot];
}

static bool agrees_at(uintptr_t address)
{
    size_t slot = address / STRIDE;
    struct span expected = span_for(slot);
    struct span span;

    if (!spanmap_find(&map, address, &span))
        return !present[slot] || address < expected.start || address >= expected.end;
    return present[slot] && address >= span.start && address < span.end &&
           span.start == expected.start && span.end == expected.end &&
           span.value == expected.value && span.owner == expected.owner;
}

static void check_every_address(void)
{
    for (uintptr_t address = 0; address < SLOTS * STRIDE; address++)
        if (!agrees_at(address))
            ck_abort_msg("wrong at %lu", address);
}

START_TEST(it_agrees_with_an_array_through_random_changes)
{
    uint64_t seed = 1;

    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < SLOTS; i++)
            toggle(next_random(&seed) % SLOTS);
        check_every_address();
    }
}
END_TEST

START_TEST(ordered_changes_fill_it_and_leave_it_empty)
{
    for (size_t i = 0; i < SLOTS; i++)
        toggle(_i ? i : SLOTS - 1 - i);
    ck_assert(!spanmap_is_empty(&map));
    check_every_address();
    for (size_t i = 0; i < SLOTS; i++)
        toggle(i);
    ck_assert(spanmap_is_empty(&map));
    check_every_address();
}
END_TEST

START_TEST(an_overlap_is_found_by_any_shared_byte)
{
    struct span span;

    toggle(1);
    toggle(3);
    ck_assert(!spanmap_overlap(&map, 0, 20, &span) && !spanmap_overlap(&map, 28, 52, &span));
    ck_assert(spanmap_overlap(&map, 0, 21, &span) && span.start == 20);
    ck_assert(spanmap_overlap(&map, 27, 52, &span) && span.start == 20);
    ck_assert(spanmap_overlap(&map, 0, UINTPTR_MAX, &span) && span.start == 52);
    ck_assert(!spanmap_overlap(&map, 24, 24, &span) && !spanmap_find(&map, UINTPTR_MAX, &span));
}
END_TEST

static atomic_bool stop;

static void *read_the_steady_slots(void *misses)
{
    struct span span;

    for (size_t slot = 0; !stop; slot = (slot + 1000) % SLOTS)
        if (!spanmap_find(&map, span_for(slot).start + 3, &span) || span.value != ~slot)
            ++*(size_t *)misses;
    return NULL;
}

START_TEST(a_reader_beside_changes_never_misses)
{
    pthread_t reader;
    size_t misses = 0;

    for (size_t slot = 0; slot < SLOTS; slot += 1000)
        toggle(slot);
    ck_assert_int_eq(pthread_create(&reader, NULL, read_the_steady_slots, &misses), 0);
    for (size_t i = 0; i < 6 * SLOTS; i++)
        if (i % 1000)
            toggle(i % SLOTS);
    stop = true;
    pthread_join(reader, NULL);
    ck_assert_uint_eq(misses, 0);
}
END_TEST

/* As an exit handler finds the lock, after a signal's handler has cut a lookup short. */
START_TEST(it_serves_the_thread_that_holds_its_lock_and_others_after_an_exit)
{
    lock_take(LOCK_SPAN_MAPS);
    toggle(1);
    ck_assert(agrees_at(20));
    lock_strand_held();
    toggle(2);
    ck_assert(agrees_at(20) && agrees_at(36));
}
END_TEST

void add_spanmap_tests(TCase *tests)
{
    tcase_add_test(tests, it_agrees_with_an_array_through_random_changes);
    tcase_add_loop_test(tests, ordered_changes_fill_it_and_leave_it_empty, 0, 2);
    tcase_add_test(tests, an_overlap_is_found_by_any_shared_byte);
    tcase_add_test(tests, a_reader_beside_changes_never_misses);
    tcase_add_test(tests, it_serves_the_thread_that_holds_its_lock_and_others_after_an_exit);
}
