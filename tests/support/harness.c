#include "harness.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum outcome {
    PASSED = 0,
    FAILED = 1,
    SKIPPED = 77,
};

enum {
    DEFAULT_DEADLINE = 60,
    USAGE_ERROR = 2,
};

struct cleanup {
    void (*run)(void *);
    void *argument;
    struct cleanup *next;
};

static struct test_case *cases, **cases_end = &cases;

static struct {
    const char *name;
    pid_t process;
    pthread_t thread;
    jmp_buf end;
    atomic_bool failed;
    const char *skip_reason;
    char note[512];
    struct cleanup *first_cleanups, *cleanups;
} current;

void test_add(struct test_case *test)
{
    *cases_end = test;
    cases_end = &test->next;
}

void test_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    printf("# %s:%d: ", file, line);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf(current.note[0] ? "\n#   at: %s\n" : "%s\n", current.note);
    fflush(stdout);

    current.failed = true;
    if (getpid() != current.process)
        _exit(FAILED);
    if (pthread_equal(pthread_self(), current.thread))
        longjmp(current.end, 1);
}

void test_skip(const char *reason)
{
    if (getpid() != current.process || !pthread_equal(pthread_self(), current.thread)) {
        FAIL("only the case's own thread can skip it: %s", reason);
        _exit(FAILED);
    }
    current.skip_reason = reason;
    longjmp(current.end, 1);
}

void test_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current.note, sizeof current.note, format, arguments);
    va_end(arguments);
}

static void cleanup_push(struct cleanup **list, void (*cleanup)(void *), void *argument)
{
    struct cleanup *entry = malloc(sizeof *entry);
    if (!entry)
        abort();
    *entry = (struct cleanup){cleanup, argument, *list};
    *list = entry;
}

static void cleanup_run_all(struct cleanup **list)
{
    while (*list) {
        struct cleanup entry = **list;
        free(*list);
        *list = entry.next;
        entry.run(entry.argument);
    }
}

void test_defer(void (*cleanup)(void *), void *argument)
{
    cleanup_push(&current.cleanups, cleanup, argument);
}

void test_defer_first(void (*cleanup)(void *), void *argument)
{
    cleanup_push(&current.first_cleanups, cleanup, argument);
}

void test_deadline(unsigned seconds)
{
    const char *text = getenv("PINSHIM_TEST_SLOWDOWN");
    unsigned long slowdown = text ? strtoul(text, NULL, 10) : 1;
    alarm(seconds * (slowdown ? (unsigned)slowdown : 1));
}

void test_compare(const char *file, int line, const char *text, bool holds, long long left,
                  long long right)
{
    if (!holds)
        test_fail(file, line, "expected %s; left is %lld (%#llx), right is %lld (%#llx)", text,
                  left, left, right, right);
}

void test_compare_bytes(const char *file, int line, const char *text, const void *seen,
                        const void *wanted, size_t size)
{
    const unsigned char *left = seen, *right = wanted;
    if (memcmp(left, right, size) == 0)
        return;
    size_t first = 0, wrong = 0;
    for (size_t i = 0; i < size; i++)
        if (left[i] != right[i] && wrong++ == 0)
            first = i;
    test_fail(file, line, "%s: %zu of %zu bytes differ; byte %zu (%#zx) is %#x, not %#x", text,
              wrong, size, first, first, left[first], right[first]);
}

void test_find_text(const char *file, int line, const char *text, const char *part, bool wanted)
{
    if ((text && strstr(text, part)) != wanted)
        test_fail(file, line, "expected %s\"%s\" in \"%s\"", wanted ? "" : "no ", part,
                  text ? text : "");
}

static void say_from_handler(const char *text)
{
    if (write(STDOUT_FILENO, text, strlen(text)) < 0)
        _exit(FAILED);
}

static void on_deadline(int signal_number)
{
    (void)signal_number;
    say_from_handler("not ok - ");
    say_from_handler(current.name);
    say_from_handler(" # passed its deadline\n");
    _exit(FAILED);
}

static enum outcome run_here(const struct test_case *test)
{
    current.name = test->name;
    current.process = getpid();
    current.thread = pthread_self();
    current.failed = false;
    current.skip_reason = NULL;
    current.note[0] = '\0';
    test_deadline(DEFAULT_DEADLINE);

    /* A failure inside a cleanup comes back here too, and the remaining ones still run. */
    if (setjmp(current.end) == 0)
        test->run();
    cleanup_run_all(&current.first_cleanups);
    cleanup_run_all(&current.cleanups);

    if (current.skip_reason && !current.failed) {
        printf("ok - %s # SKIP %s\n", test->name, current.skip_reason);
        return SKIPPED;
    }
    return current.failed ? FAILED : PASSED;
}

static enum outcome run_in_child(const struct test_case *test)
{
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        exit(run_here(test));
    if (child > 0)
        waitpid(child, &status, 0);
    if (WIFEXITED(status) && (WEXITSTATUS(status) == PASSED || WEXITSTATUS(status) == SKIPPED))
        return (enum outcome)WEXITSTATUS(status);
    printf("# %s: its process ended with wait status %#x\n", test->name, status);
    return FAILED;
}

static bool name_matches(const char *pattern, const char *name)
{
    size_t length = strcspn(pattern, "*");
    return pattern[length] ? strncmp(pattern, name, length) == 0 : strcmp(pattern, name) == 0;
}

static bool is_selected(char **words, const char *name)
{
    bool any_named = false, named = false;
    for (; *words; words++) {
        if (**words != '-') {
            any_named = true;
            named |= name_matches(*words, name);
        } else if (name_matches(*words + 1, name)) {
            return false;
        }
    }
    return named || !any_named;
}

static bool has_option(char **words, const char *option)
{
    while (*words && strcmp(*words, option) != 0)
        words++;
    return *words != NULL;
}

static bool is_known(const char *word)
{
    for (const struct test_case *test = cases; test; test = test->next)
        if (name_matches(word + (*word == '-'), test->name))
            return true;
    return strcmp(word, "--list") == 0 || strcmp(word, "--fork") == 0;
}

/* A child's case is judged only here, since it can still fail on its way out. */
static enum outcome run_and_report(const struct test_case *test, bool in_child, enum outcome so_far)
{
    enum outcome outcome = in_child ? run_in_child(test) : run_here(test);
    if (outcome != SKIPPED)
        printf("%s - %s\n", outcome == PASSED ? "ok" : "not ok", test->name);
    return so_far == FAILED || outcome == SKIPPED ? so_far : outcome;
}

static size_t count_selected(char **words)
{
    size_t count = 0;
    for (const struct test_case *test = cases; test; test = test->next)
        count += is_selected(words, test->name);
    return count;
}

int main(int argc, char **argv)
{
    char **words = argv + 1;
    for (int i = 1; i < argc; i++) {
        if (!is_known(argv[i])) {
            fprintf(stderr, "%s: no case matches '%s'; --list shows them\n", argv[0], argv[i]);
            return USAGE_ERROR;
        }
    }
    if (has_option(words, "--list")) {
        for (const struct test_case *test = cases; test; test = test->next)
            puts(test->name);
        return 0;
    }

    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGALRM, on_deadline);
    printf("1..%zu\n", count_selected(words));
    bool fork_all = has_option(words, "--fork");
    enum outcome outcome = SKIPPED;
    for (const struct test_case *test = cases; test; test = test->next)
        if ((test->alone || fork_all) && is_selected(words, test->name))
            outcome = run_and_report(test, true, outcome);
    for (const struct test_case *test = cases; test; test = test->next)
        if (!test->alone && !fork_all && is_selected(words, test->name))
            outcome = run_and_report(test, false, outcome);
    return (int)outcome;
}
