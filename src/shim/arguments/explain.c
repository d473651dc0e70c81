#include "shim/arguments/explain.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "report/report.h"
#include "shim/order/work.h"
#include "util/log.h"

#include <errno.h>
#include <stdio.h>

#define CAUSE_SIZE 320

NOT_INHERITED static struct {
    const struct kernel *kernel;
    uint64_t word;
    const char *why;
    atomic_bool has_spoken;
} state;

static void describe(char *text, size_t size)
{
    char what[64] = "its arguments";

    HOLD(LOCK_LAYOUTS);
    if (state.word)
        snprintf(what, sizeof what, "%#zx, which lies in a registered range,", (size_t)state.word);
    if (state.kernel)
        snprintf(text, size, "the kernel %s got %s unchanged: %s",
                 *state.kernel->name.text ? state.kernel->name.text : "with no known name", what,
                 state.why);
    else if (settings()->host_pointers == HOST_POINTERS_NEVER)
        snprintf(
            text, size,
            "host addresses among its arguments are unchanged (leave out --host-pointers never)");
}

void explain_word_left(const struct kernel *kernel, uint64_t word, const char *why)
{
    char text[CAUSE_SIZE];

    lock_take(LOCK_LAYOUTS);
    bool is_first = !state.kernel;
    state.kernel = kernel;
    state.word = word;
    state.why = why;
    lock_drop(LOCK_LAYOUTS);
    if (is_first) {
        describe(text, sizeof text);
        log_line(LOG_WARN, "%s", text);
    }
}

void explain_kernel_fault(void)
{
    int saved_errno = errno;
    char cause[CAUSE_SIZE] = "", text[2 * CAUSE_SIZE];

    /* Where the GPU takes host addresses, as on a desktop, they are not the cause. */
    if (table_peek_overlap(0, UINTPTR_MAX).what != RANGE_NONE && work_is_followed() &&
        !atomic_exchange(&state.has_spoken, true)) {
        describe(cause, sizeof cause);
        snprintf(text, sizeof text,
                 "a kernel faulted (error 700). If it runs on a desktop, the likely cause is that "
                 "%s%sit followed a host address that is stored in memory, which works only with "
                 "--same-address",
                 cause, *cause ? "; or else that " : "");
        log_notice(NOTICE_KERNEL_FAULT, "%s", text);
        report_kernel_fault(text);
    }
    errno = saved_errno;
}
