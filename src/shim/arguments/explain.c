#include "shim/arguments/explain.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "report/report.h"
#include "shim/order/work.h"
#include "util/log.h"

#include <errno.h>
#include <stdio.h>

#define STORED "a host address that is stored in memory, which works only with --same-address"

NOT_INHERITED static struct {
    struct suspect {
        struct kernel_name kernel;
        uint64_t word; /* 0 if the kernel's parameters are unknown */
        const char *why;
    } last;
    atomic_bool has_spoken;
} state;

static const char *name_of(const struct kernel_name *kernel)
{
    return *kernel->text ? kernel->text : "with no known name";
}

static void suspect(const struct kernel *kernel, uint64_t word, const char *why)
{
    HOLD(LOCK_LAYOUTS);
    state.last = (struct suspect){kernel->name, word, why};
}

void explain_word_left(const struct kernel *kernel, uint64_t word, const char *why)
{
    suspect(kernel, word, why);
    LOG_ONCE(LOG_WARN, "the kernel %s gets %#zx, which lies in a registered range, unchanged: %s",
             name_of(&kernel->name), (size_t)word, why);
}

void explain_unknown_parameters(const struct kernel *kernel)
{
    static const char why[] = "the driver does not tell its parameters (give it device pointers, "
                              "or see --same-address)";

    suspect(kernel, 0, why);
    LOG_ONCE(LOG_WARN, "the kernel %s gets its arguments unchanged: %s", name_of(&kernel->name),
             why);
}

static void describe(char *text, size_t size)
{
    char what[64] = "its arguments";

    HOLD(LOCK_LAYOUTS);
    if (state.last.word)
        snprintf(what, sizeof what, "%#zx, which lies in a registered range,",
                 (size_t)state.last.word);
    if (state.last.why)
        snprintf(text, size, "that the kernel %s got %s unchanged: %s. Another is " STORED,
                 name_of(&state.last.kernel), what, state.last.why);
    else if (settings()->host_pointers == HOST_POINTERS_NEVER)
        snprintf(text, size,
                 "a host address among its arguments (leave out --host-pointers never). Another "
                 "is " STORED);
    else
        snprintf(text, size, STORED);
}

void explain_kernel_fault(void)
{
    int saved_errno = errno;
    char text[600];

    /* Where the GPU takes host addresses, as on a desktop, they are not the cause. */
    if (table_peek_overlap(0, UINTPTR_MAX).what != RANGE_NONE && work_is_followed() &&
        !atomic_exchange(&state.has_spoken, true)) {
        int length =
            snprintf(text, sizeof text,
                     "a kernel faulted (error 700). If it runs on a desktop, the likely cause is ");
        describe(text + length, sizeof text - (size_t)length);
        log_notice(NOTICE_KERNEL_FAULT, "%s", text);
        report_kernel_fault(text);
    }
    errno = saved_errno;
}
