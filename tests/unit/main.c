#include "unit.h"

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    TCase *tests = tcase_create("unit");
    Suite *suite = suite_create(argc > 1 ? argv[1] : "all");

#define ADD_SUITE(name)                      \
    if (argc < 2 || !strcmp(argv[1], #name)) \
        add_##name##_tests(tests);
    UNIT_SUITES(ADD_SUITE)
    tcase_set_timeout(tests, 120);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_set_tap(runner, "-");
    srunner_run_all(runner, CK_NORMAL);
    int failed = srunner_ntests_failed(runner) || !srunner_ntests_run(runner);
    srunner_free(runner);
    return failed;
}
