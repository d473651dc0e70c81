#include "os/symbols.h"
#include "unit.h"

#include <dlfcn.h>

START_TEST(it_finds_what_the_loader_finds)
{
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    /* The second is chosen by a resolver function, for this CPU. */
    const char *const names[] = {"getppid", "memrchr"};

    ck_assert(libc);
    for (size_t i = 0; i < 2; i++) {
        void *expected = dlsym(libc, names[i]);
        ck_assert(expected && symbols_in_library("libc.so", names[i]) == expected);
        ck_assert(symbols_beside(expected, names[i]) == expected);
        ck_assert_int_gt(symbols_rank(expected), 0);
    }
    ck_assert(symbols_next("getppid").address == dlsym(RTLD_NEXT, "getppid"));
    ck_assert(!symbols_in_library("libnothing.so", "getppid"));
    ck_assert_int_eq(symbols_rank(&libc), -1);
}
END_TEST

START_TEST(it_leaves_a_pending_dlerror_alone)
{
    ck_assert(!dlopen("libpinshim-has-no-such-library.so", RTLD_LAZY));
    ck_assert(symbols_in_library("libc.so", "getppid") && !symbols_next("no_such_name").address);
    ck_assert(dlerror());
}
END_TEST

void add_symbols_tests(TCase *tests)
{
    tcase_add_test(tests, it_finds_what_the_loader_finds);
    tcase_add_test(tests, it_leaves_a_pending_dlerror_alone);
}
