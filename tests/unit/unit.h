/* Each test file defines one function that adds its tests; main.c runs the one that is named. */
#ifndef PINSHIM_TESTS_UNIT_H
#define PINSHIM_TESTS_UNIT_H

#include <check.h>
#include <stdint.h>

#define UNIT_SUITES(X) \
    X(report) X(settings) X(size) X(spanmap) X(box) X(twin) X(memory) X(fault) X(symbols) X(table)

#define DECLARE_SUITE(name) void add_##name##_tests(TCase *tests);
UNIT_SUITES(DECLARE_SUITE)

/* Seeded, so that a failure repeats. */
static inline uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return *state >> 33;
}

#endif
