/*
 * Cases and expectations for programs that run under the launcher. It supplies main():
 *
 *     PROGRAM [--list] [--fork] [NAME | PREFIX* | -NAME | -PREFIX*]...
 *
 * Cases share one process, since a new one costs most of a second on a real GPU. Each gets a line
 * of output, which tests/harness/tally.py counts. The exit status is 0, 1 after a failure, 2 for a
 * name that matches nothing, and 77 if every case was skipped.
 * Expectations may be used on any thread; everything else belongs to the case's own thread.
 */
#ifndef PINSHIM_TEST_HARNESS_H
#define PINSHIM_TEST_HARNESS_H

#include <stdbool.h>
#include <stddef.h>

struct test_case {
    const char *name;
    void (*run)(void);
    bool alone;
    struct test_case *next;
};

void test_add(struct test_case *test);

#define TEST_DEFINE(name, alone)                                          \
    static void case_##name(void);                                        \
    __attribute__((constructor)) static void add_##name(void)             \
    {                                                                     \
        static struct test_case test = {#name, case_##name, alone, NULL}; \
        test_add(&test);                                                  \
    }                                                                     \
    static void case_##name(void)

#define TEST(name) TEST_DEFINE(name, false)
/* Runs in a child that is forked before any case has loaded a driver. */
#define TEST_ALONE(name) TEST_DEFINE(name, true)

/* Ends the case. In a child that the case forked it exits with 1; another thread carries on. */
void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void test_skip(const char *reason) __attribute__((noreturn));
/* Says what a loop is working on. It is printed only with a failure. */
void test_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Runs when the case ends, however it ends, last first. */
void test_defer(void (*cleanup)(void *), void *argument);
/* The same, but ahead of all those: for releasing something that they would wait for. */
void test_defer_first(void (*cleanup)(void *), void *argument);
/* Restarts the case's deadline: 60 seconds unless changed, times PINSHIM_TEST_SLOWDOWN. */
void test_deadline(unsigned seconds);

void test_compare(const char *file, int line, const char *text, bool holds, long long left,
                  long long right);
void test_compare_bytes(const char *file, int line, const char *text, const void *seen,
                        const void *wanted, size_t size);
void test_find_text(const char *file, int line, const char *text, const char *part, bool wanted);

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define EXPECT(condition) ((condition) ? (void)0 : FAIL("expected %s", #condition))
#define EXPECT_THAT(left, op, right)                                                       \
    __extension__({                                                                        \
        long long left_ = (long long)(left), right_ = (long long)(right);                  \
        test_compare(__FILE__, __LINE__, #left " " #op " " #right, left_ op right_, left_, \
                     right_);                                                              \
    })
#define EXPECT_EQ(left, right) EXPECT_THAT(left, ==, right)
#define EXPECT_NE(left, right) EXPECT_THAT(left, !=, right)
#define EXPECT_LE(left, right) EXPECT_THAT(left, <=, right)
#define EXPECT_GE(left, right) EXPECT_THAT(left, >=, right)
#define EXPECT_OK(call) EXPECT_THAT(call, ==, 0)
#define EXPECT_BYTES(seen, wanted, size) \
    test_compare_bytes(__FILE__, __LINE__, #seen, seen, wanted, size)
#define EXPECT_TEXT(text, part) test_find_text(__FILE__, __LINE__, text, part, true)
#define EXPECT_NO_TEXT(text, part) test_find_text(__FILE__, __LINE__, text, part, false)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#endif
