#include "unit.h"
#include "util/settings.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *read_while_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    settings();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    return unused;
}

/* A thread that ended while it printed the warning would keep the lock. */
START_TEST(warning_of_a_wrong_value_is_no_cancellation_point)
{
    pthread_t thread;
    void *ending = NULL;

    setenv("PINSHIM_STRATEGY", "?", 1);
    ck_assert_int_eq(pthread_create(&thread, NULL, read_while_cancelled, NULL), 0);
    pthread_join(thread, &ending);
    ck_assert(ending != PTHREAD_CANCELED);
    ck_assert_int_eq(settings()->strategy, STRATEGY_AUTO);
}
END_TEST

static struct settings read_with(const char *variable, const char *value)
{
    struct settings found;

    setenv(variable, value, 1);
    options_read(&found, NULL);
    return found;
}

START_TEST(each_choice_gives_the_value_of_its_name)
{
    for (enum strategy strategy = STRATEGY_AUTO; strategy <= STRATEGY_MIRROR; strategy++)
        ck_assert(read_with("PINSHIM_STRATEGY", strategy_name(strategy)).strategy == strategy);
    for (enum alias_route route = ROUTE_AUTO; route <= ROUTE_NONE; route++)
        ck_assert(read_with("PINSHIM_ALIAS_ROUTE", alias_route_name(route)).alias_route == route);
    ck_assert(read_with("PINSHIM_HOST_POINTERS", "Always").host_pointers == HOST_POINTERS_ALWAYS);
    ck_assert(read_with("PINSHIM_HOST_POINTERS", "never").host_pointers == HOST_POINTERS_NEVER);
    ck_assert(read_with("PINSHIM_LOG", "warn").log == LOG_WARN);
    ck_assert(read_with("PINSHIM_LOG", "WARNING").log == LOG_WARN);
    ck_assert(read_with("PINSHIM_LOG", "info").log == LOG_INFO);
    ck_assert(read_with("PINSHIM_LOG", "warn|warning").log == LOG_OFF);
    ck_assert(read_with("PINSHIM_COPY_ONLY", "On").copy_only);
    ck_assert(!read_with("PINSHIM_COPY_ONLY", "no").copy_only);
    ck_assert(!read_with("PINSHIM_REPORT", "false").report);
}
END_TEST

START_TEST(the_mirror_limit_follows_the_machines_memory)
{
    size_t eighth = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) / 8;
    size_t expected = eighth > 64 * MIB ? eighth / MIB * MIB : 64 * MIB;

    ck_assert_uint_eq(read_with("PINSHIM_MIRROR_LIMIT", "").mirror_limit, expected);
    ck_assert_uint_eq(read_with("PINSHIM_MIRROR_LIMIT", "0").mirror_limit, 0);
}
END_TEST

START_TEST(a_preset_adds_to_a_full_list_of_sizes)
{
    char list[3 * SIZE_LIST_MAX];

    for (size_t i = 0; i < sizeof list; i++)
        list[i] = "1G,"[i % 3];
    list[sizeof list - 1] = '\0';
    setenv("PINSHIM_SAME_ADDRESS", list, 1);

    struct size_list sizes = read_with("PINSHIM_PRESET", "legion").same_address_sizes;
    ck_assert(size_list_has(&sizes, 1024 * MIB) && size_list_has(&sizes, 16 * MIB));
}
END_TEST

void add_settings_tests(TCase *tests)
{
    tcase_add_test(tests, each_choice_gives_the_value_of_its_name);
    tcase_add_test(tests, the_mirror_limit_follows_the_machines_memory);
    tcase_add_test(tests, a_preset_adds_to_a_full_list_of_sizes);
    tcase_add_test(tests, warning_of_a_wrong_value_is_no_cancellation_point);
}
