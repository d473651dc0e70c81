#include "util/report.h"

#include "util/basics.h"
#include "util/size.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define COUNTER_NAME(name) #name,
static const char counter_names[][24] = {COUNTERS(COUNTER_NAME)};

struct tally {
    uint64_t registrations, bytes, nanoseconds;
};

static struct {
    bool active;
    enum alias_route route;
    struct tally strategies[STRATEGY_COUNT], declined;
    uint64_t counters[COUNTER_COUNT];
    struct {
        const char *text;
        uint64_t count;
    } reasons[32];
} totals;

void report_count(enum counter counter, uint64_t amount)
{
    if (amount)
        __atomic_add_fetch(&totals.counters[counter], amount, __ATOMIC_RELAXED);
}

static void tally_add(struct tally *tally, size_t bytes)
{
    if (settings()->report)
        report_at_exit();
    STORE(totals.active, true);
    ADD(tally->registrations, 1);
    ADD(tally->bytes, bytes);
}

void report_time(enum strategy strategy, uint64_t nanoseconds)
{
    ADD(totals.strategies[strategy].nanoseconds, nanoseconds);
}

void report_registration(enum strategy strategy, size_t bytes, uint64_t nanoseconds)
{
    tally_add(&totals.strategies[strategy], bytes);
    report_time(strategy, nanoseconds);
}

void report_declined(const char *reason, size_t bytes)
{
    tally_add(&totals.declined, bytes);
    for (size_t i = 0; i < COUNT_OF(totals.reasons); i++) {
        const char *held = NULL;
        if (__atomic_compare_exchange_n(&totals.reasons[i].text, &held, reason, false,
                                        __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) ||
            !strcmp(held, reason)) {
            ADD(totals.reasons[i].count, 1);
            return;
        }
    }
}

void report_alias_route(enum alias_route route)
{
    STORE(totals.route, route);
}

void report_forget(void)
{
    if (totals.active)
        memset(&totals, 0, sizeof totals);
}

static bool is_reported(enum strategy strategy)
{
    return strategy != STRATEGY_AUTO && strategy != STRATEGY_MIRROR;
}

static const char *route_used(void)
{
    enum alias_route route = LOAD(totals.route);

    return alias_route_name(route == ROUTE_AUTO ? ROUTE_NONE : route);
}

static void write_text(int out)
{
    dprintf(out, "pinshim: report for process %d\n", getpid());
    for (enum strategy s = 0; s < STRATEGY_COUNT; s++) {
        struct tally *tally = &totals.strategies[s];
        if (is_reported(s))
            dprintf(out, "  %-12s %8lu registrations %14s %8lu us\n", strategy_name(s),
                    LOAD(tally->registrations), size_format(LOAD(tally->bytes)).text,
                    LOAD(tally->nanoseconds) / 1000);
    }
    dprintf(out, "  %-12s %8lu registrations %14s\n", "declined",
            LOAD(totals.declined.registrations), size_format(LOAD(totals.declined.bytes)).text);
    for (size_t i = 0; i < COUNT_OF(totals.reasons) && LOAD(totals.reasons[i].text); i++)
        dprintf(out, "    %lu: %s\n", LOAD(totals.reasons[i].count), totals.reasons[i].text);
    dprintf(out, "  alias route: %s\n", route_used());
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if (LOAD(totals.counters[i]))
            dprintf(out, "  %s: %lu\n", counter_names[i], LOAD(totals.counters[i]));
}

/* Seconds are printed from integers: %f would follow the program's locale. */
static void write_json(int out)
{
    const char *comma = "";

    dprintf(out, "{\"version\":1,\"pid\":%d,\"strategies\":{", getpid());
    for (enum strategy s = 0; s < STRATEGY_COUNT; s++) {
        struct tally *tally = &totals.strategies[s];
        uint64_t time = LOAD(tally->nanoseconds);
        if (!is_reported(s))
            continue;
        dprintf(out, "%s\"%s\":{\"registrations\":%lu,\"bytes\":%lu,\"seconds\":%lu.%09lu}", comma,
                strategy_name(s), LOAD(tally->registrations), LOAD(tally->bytes), time / 1000000000,
                time % 1000000000);
        comma = ",";
    }
    dprintf(out, "},\"declined\":{\"registrations\":%lu,\"bytes\":%lu,\"reasons\":{",
            LOAD(totals.declined.registrations), LOAD(totals.declined.bytes));
    for (size_t i = 0; i < COUNT_OF(totals.reasons) && LOAD(totals.reasons[i].text); i++)
        dprintf(out, "%s\"%s\":%lu", i ? "," : "", totals.reasons[i].text,
                LOAD(totals.reasons[i].count));
    dprintf(out, "}},\"alias_route\":\"%s\",\"counters\":{", route_used());
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        dprintf(out, "%s\"%s\":%lu", i ? "," : "", counter_names[i], LOAD(totals.counters[i]));
    dprintf(out, "}}\n");
}

static void write_file(const char *pattern)
{
    const char *mark = strstr(pattern, "%p");
    char path[PATH_MAX + 16];
    struct stat status;

    if (mark)
        snprintf(path, sizeof path, "%.*s%d%s", (int)(mark - pattern), pattern, getpid(), mark + 2);
    else
        snprintf(path, sizeof path, "%s", pattern);

    /* A shell that started the real program exits after it, and must not replace its report. */
    if (!LOAD(totals.active) && !stat(path, &status) && status.st_size > 0)
        return;

    int out = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
    if (out < 0) {
        dprintf(STDERR_FILENO, "pinshim: cannot write the report to %s: %m\n", path);
        if (LOAD(totals.active))
            write_text(STDERR_FILENO);
        return;
    }
    write_json(out);
    close(out);
}

static void write_report(void)
{
    if (!settings_want_report())
        return;

    int saved = errno;
    if (settings()->report_file)
        write_file(settings()->report_file);
    else if (LOAD(totals.active))
        write_text(STDERR_FILENO);
    errno = saved;
}

void report_at_exit(void)
{
    static bool arranged;

    if (!__atomic_exchange_n(&arranged, true, __ATOMIC_ACQ_REL))
        atexit(write_report);
}
