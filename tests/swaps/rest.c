/* Pages that cannot be given back keep no thread awake, and a later call still returns them. */
#include "imports.h"
#include "pairs.h"
#include "task_count.h"

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    RANGES = 30
};

static int (*next_clone)(int (*)(void *), void *, int, void *);
static uint32_t helpers;

static int counting_clone(int (*body)(void *), void *stack, int flags, void *argument)
{
    word_store(&helpers, word_load(&helpers) + 1);
    return next_clone(body, stack, flags, argument);
}

static int is_retrying_thread(const struct dirent *entry)
{
    char text[300];

    snprintf(text, sizeof text, "/proc/self/task/%s/comm", entry->d_name);
    FILE *file = fopen(text, "re");
    bool is_it = file && fgets(text, sizeof text, file) && !strcmp(text, "pinshim-return\n");
    if (file)
        fclose(file);
    return is_it;
}

/* setuid has the same effect: the process is not dumpable, and has no privilege. */
static void unregister_with_no_right_to_pause(void *unused)
{
    uint8_t *ranges[RANGES];

    (void)unused;
    for (uint32_t i = 0; i < RANGES; i++) {
        pattern_fill(ranges[i] = pages_map(RANGE), RANGE, i);
        alias_range(ranges[i], RANGE);
    }
    EXPECT(next_clone = import_redirect("__clone", counting_clone));
    EXPECT_OK(prctl(PR_SET_DUMPABLE, 0));
    for (size_t i = 0; i < RANGES; i++)
        EXPECT_OK(cu.MemHostUnregister(ranges[i]));

    uint32_t before = word_load(&helpers);
    sleep_ns(100 * MILLISECOND);
    for (uint64_t deadline = now_ns() + PATIENCE; task_count(is_retrying_thread);
         sleep_ns(50 * MILLISECOND))
        EXPECT_LE(now_ns(), deadline);
    EXPECT_LE(word_load(&helpers) - before, RANGES - 1);

    EXPECT(is_aliased(ranges[0]));
    EXPECT_OK(prctl(PR_SET_DUMPABLE, 1));
    alias_pair(pages_map(RANGE), RANGE);
    for (uint32_t i = 0; i < RANGES; i++) {
        EXPECT(!is_aliased(ranges[i]));
        EXPECT_PATTERN(ranges[i], RANGE, i);
    }
}

TEST_ALONE(the_thread_that_retries_ends_when_pauses_stay_refused)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0}};

    require_ptrace();
    EXPECT_OK(syscall(SYS_capset, &header, none));
    EXPECT_OK(child_finish(child_start(unregister_with_no_right_to_pause, NULL)));
}
