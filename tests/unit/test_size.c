#include "os/basics.h"
#include "unit.h"
#include "util/size.h"

#include <string.h>

START_TEST(spellings_of_one_size_agree)
{
    const char *const spellings[] = {"64M",  "64m",    "64MiB",    "64mib", "64Mi",
                                     "64MB", "65536K", "67108864", "64.0M", "0.0625G"};

    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        size_t size = 0;
        ck_assert_msg(size_parse(spellings[i], &size) && size == 64 * MIB, "%s", spellings[i]);
    }
}
END_TEST

START_TEST(fractions_are_exact_to_the_byte)
{
    size_t size = 0;

    ck_assert(size_parse("1.5G", &size) && size == 1536 * MIB);
    ck_assert(size_parse("0.1K", &size) && size == 102);
    ck_assert(size_parse("16777215.99999999999999999999999T", &size) && size == SIZE_MAX);
    ck_assert(size_parse("1K", &size) && size_parse("Unlimited", &size) && size == SIZE_MAX);
}
END_TEST

START_TEST(a_bad_size_changes_nothing)
{
    const char *const bad[] = {
        "",     "M",   "-1",         "1.5", "1.M",  "1.5.5M",    "1,5M",
        "64 M", "64i", "unlimitedM", "64X", "0x10", "16777216T", "18446744073709551616"};

    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        size_t size = 7;
        ck_assert_msg(!size_parse(bad[i], &size) && size == 7, "%s", bad[i]);
    }
}
END_TEST

START_TEST(a_list_includes_both_ends_of_its_spans)
{
    struct size_list list = {0};

    ck_assert(size_list_parse("16M,1K-2K", &list));
    ck_assert(size_list_has(&list, 16 * MIB) && size_list_has(&list, KIB) &&
              size_list_has(&list, 2 * KIB));
    ck_assert(!size_list_has(&list, 16 * MIB + 1) && !size_list_has(&list, KIB - 1));
    ck_assert(!size_list_parse("4K,2K-1K", &list) && !size_list_parse("4K,", &list));
    ck_assert(!size_list_has(&list, 4 * KIB));
}
END_TEST

static bool is_shown_as(size_t size, const char *text)
{
    return !strcmp(size_format(size).text, text);
}

START_TEST(sizes_are_shown_exactly)
{
    ck_assert(is_shown_as(0, "0 B"));
    ck_assert(is_shown_as(8 * MIB, "8 MiB"));
    ck_assert(is_shown_as(8 * MIB - 4 * KIB, "8188 KiB"));
    ck_assert(is_shown_as(8 * MIB + 1, "8388609 B"));
}
END_TEST

static bool is_roughly(size_t size, const char *text)
{
    return !strcmp(size_format_roughly(size).text, text);
}

START_TEST(rough_sizes_have_one_decimal)
{
    ck_assert(is_roughly(1000, "1000 B"));
    ck_assert(is_roughly(8 * MIB, "8 MiB"));
    ck_assert(is_roughly(8 * MIB - 4 * KIB, "8.0 MiB"));
    ck_assert(is_roughly(1536 * MIB, "1.5 GiB"));
    ck_assert(is_roughly(SIZE_MAX, "unlimited"));
}
END_TEST

void add_size_tests(TCase *tests)
{
    tcase_add_test(tests, spellings_of_one_size_agree);
    tcase_add_test(tests, fractions_are_exact_to_the_byte);
    tcase_add_test(tests, rough_sizes_have_one_decimal);
    tcase_add_test(tests, a_bad_size_changes_nothing);
    tcase_add_test(tests, a_list_includes_both_ends_of_its_spans);
    tcase_add_test(tests, sizes_are_shown_exactly);
}
