#include "unit.h"
#include "util/settings.h"

#include <pthread.h>
#include <stdlib.h>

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

void add_settings_tests(TCase *tests)
{
    tcase_add_test(tests, warning_of_a_wrong_value_is_no_cancellation_point);
}
