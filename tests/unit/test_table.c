#include "unit.h"

#include "shim/registry/table.h"

enum {
    SIZE = 0x1000,
    DEVICE = 0x900000
};

static struct range *install(struct backing *backing, uintptr_t host, size_t size,
                             CUdeviceptr device)
{
    struct range_lookup conflict;
    struct range *range = NULL;

    *backing = (struct backing){.strategy = &strategies[BY_MAPPING],
                                .request = {.host = host, .size = size},
                                .device = device};
    ck_assert_int_eq(table_reserve(&backing->request, &range, &conflict), CUDA_SUCCESS);
    ck_assert(table_install(range, backing));
    return range;
}

/* One thread has given its pinned memory back, and another gets it before the first is done. */
START_TEST(an_ending_range_leaves_its_device_addresses_to_the_next)
{
    struct backing backings[2];
    size_t offset = 0;

    struct range *ending = install(&backings[0], 0x10000, SIZE / 4, DEVICE + (size_t)_i * SIZE / 4);
    struct range *next = install(&backings[1], 0x20000, SIZE, DEVICE);
    table_unclaim(next);
    ck_assert_uint_eq(table_peek(DEVICE + SIZE - 1).start, DEVICE);

    table_remove(ending);
    ck_assert_ptr_eq(table_use(DEVICE + 8, &offset, false), next);
    ck_assert_uint_eq(offset, 8);
    table_unuse(next);
    table_remove(table_claim(0x20000));
    ck_assert_int_eq(table_peek(DEVICE).what, RANGE_NONE);
}
END_TEST

void add_table_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_ending_range_leaves_its_device_addresses_to_the_next, 0, 3);
}
