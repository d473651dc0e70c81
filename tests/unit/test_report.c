#include "os/basics.h"
#include "report/advice.h"
#include "unit.h"
#include "util/log.h"
#include "util/output.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The longest report that there can be, in which no two numbers are alike. */
static void fill(struct totals *totals)
{
    _Atomic uint64_t *sums = (_Atomic uint64_t *)&totals->sums;

    for (size_t i = 0; i < sizeof totals->sums / sizeof *sums; i++)
        sums[i] = UINT64_MAX - i;
    totals->route = ROUTE_DESCRIPTOR;
    for (int i = 0; i < MOST_REASONS; i++) {
        snprintf(totals->reasons[i].text, REASON_BYTES, "%-*d", REASON_BYTES - 1, i);
        totals->reasons[i].counts[REASON_DECLINED] = UINT64_MAX - (uint64_t)i;
        totals->reasons[i].counts[REASON_PROMOTED] = UINT64_MAX - MOST_REASONS - (uint64_t)i;
        totals->reasons[i].in_use = true;
    }
}

START_TEST(a_report_is_read_back_whole)
{
    static struct totals written, read;
    static char first[TOTALS_TEXT_BYTES], second[TOTALS_TEXT_BYTES];
    uint64_t since = 0;

    fill(&written);
    ck_assert_uint_lt(totals_as_text(&written, 1, first), TOTALS_TEXT_BYTES - 1);
    ck_assert_uint_lt(totals_as_json(&written, 1, 1000000007, first), TOTALS_TEXT_BYTES - 1);
    ck_assert(totals_from_json(first, &read, &since));
    totals_as_json(&read, 1, since, second);
    ck_assert(!strcmp(first, second));
}
END_TEST

START_TEST(a_report_that_was_cut_short_is_read_within_its_bounds)
{
    static struct totals totals;
    static char json[TOTALS_TEXT_BYTES];
    uint64_t since;

    fill(&totals);
    for (size_t length = totals_as_json(&totals, 1, 1, json); length > 32; length -= 7) {
        json[length] = '\0';
        ck_assert(totals_from_json(json, &totals, &since));
    }
    ck_assert(!totals_from_json("{\"level\":1}", &totals, &since) && !totals.sums.processes);
}
END_TEST

START_TEST(the_share_of_a_core_is_of_the_last_seconds)
{
    static struct figures figures = {
        .cpu_marks = {{0, 1}, {50 * BILLION, 98}, {51 * BILLION, 99}, {52 * BILLION, 100}}};

    figures.totals.sums.counters[COUNT_cpu_nanoseconds] = 53 * BILLION;
    ck_assert_uint_eq(recent_core_share(&figures, 100 * BILLION), WHOLE_CORE);
    ck_assert_uint_eq(recent_core_share(&figures, 102 * BILLION), WHOLE_CORE / 3);
    ck_assert_uint_eq(recent_core_share(&figures, 103 * BILLION), 0);
}
END_TEST

START_TEST(the_logs_calendar_agrees_with_the_c_librarys)
{
    for (time_t second = 0; second < 4200000000; second += 86400 * 3 + 3661) {
        char expected[32];
        struct tm parts;
        strftime(expected, sizeof expected, "%FT%T.123Z", gmtime_r(&second, &parts));
        if (strcmp(log_time((uint64_t)second * 1000000000 + 123999999).text, expected) != 0)
            ck_abort_msg("wrong at %s", expected);
    }
}
END_TEST

START_TEST(only_a_files_own_name_takes_the_process_id)
{
    char path[32], expected[64];

    snprintf(expected, sizeof expected, "/%%p/%d%%s%d", getpid(), getpid());
    ck_assert(output_path("/%p/%p%s%p", path, sizeof path));
    ck_assert_str_eq(path, expected);
    ck_assert(!output_is_per_process("/%p/a") && output_is_per_process("a%p"));
    ck_assert(!output_path("/a/%p%p%p%p", path, 7) && errno == ENAMETOOLONG);
}
END_TEST

void add_report_tests(TCase *tests)
{
    tcase_add_test(tests, a_report_is_read_back_whole);
    tcase_add_test(tests, a_report_that_was_cut_short_is_read_within_its_bounds);
    tcase_add_test(tests, the_share_of_a_core_is_of_the_last_seconds);
    tcase_add_test(tests, the_logs_calendar_agrees_with_the_c_librarys);
    tcase_add_test(tests, only_a_files_own_name_takes_the_process_id);
}
