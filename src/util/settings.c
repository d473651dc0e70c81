#include "util/settings.h"

#include "util/lock.h"
#include "util/size.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef char word[16];

static const word strategies[] = {"auto",     "native", "merged", "chunked",
                                  "pageable", "mapped", "mirror", "same-address"};
static const word levels[] = {"off", "error", "info", "debug"};
static const word routes[] = {"auto", "mremap", "descriptor", "none"};
static const word switches[] = {"0", "1", "no", "yes", "false", "true", "off", "on"};
static const word presets[] = {"legion"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct settings current;
static bool loaded;

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);

    return value && *value ? value : NULL;
}

static void warn(const char *name, const char *expected)
{
    DEFER_CANCELLATION();

    dprintf(STDERR_FILENO, "pinshim: ignoring %s=%.200s: expected %s\n", name, variable(name),
            expected);
}

/* Not strcasecmp, which follows the program's locale. */
static int find_word(const char *value, const word *words, size_t count)
{
    word lower = {0};

    if (strlen(value) >= sizeof lower)
        return -1;
    for (size_t i = 0; value[i]; i++)
        lower[i] = (char)(value[i] >= 'A' && value[i] <= 'Z' ? value[i] | 0x20 : value[i]);
    for (size_t i = 0; i < count; i++)
        if (!strcmp(lower, words[i]))
            return (int)i;
    return -1;
}

static int read_word(const char *name, const word *words, size_t count, int otherwise)
{
    const char *value = variable(name);
    int found = value ? find_word(value, words, count) : otherwise;

    if (found >= 0 || !value)
        return found;

    char list[160] = "one of";
    for (size_t i = 0, used = strlen(list); i < count; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s %s", i ? "," : "", words[i]);
    warn(name, list);
    return otherwise;
}

static bool read_switch(const char *name)
{
    return read_word(name, switches, COUNT_OF(switches), 0) & 1;
}

static size_t read_size(const char *name, size_t size)
{
    const char *value = variable(name);

    if (value && !size_parse(value, &size))
        warn(name, "a size such as 64M, 64MiB or 67108864");
    return size;
}

static bool has_sizes(const char *name)
{
    const char *value = variable(name);
    struct size_list list = {0};

    if (value && !size_list_parse(value, &list))
        warn(name, "sizes or ranges of sizes, such as 16M,64M-256M");
    return list.count > 0;
}

/* A copy, because programs rewrite their environment, some to set the process title. */
static const char *keep(const char *value)
{
    return value ? strdup(value) : NULL;
}

/* PINSHIM_REPORT is a switch or a file name: 0 or 1 for a switch, -1 for a file. */
static int report_switch(const char *value)
{
    int found = value ? find_word(value, switches, COUNT_OF(switches)) : 0;

    return found < 0 ? found : found & 1;
}

static void load(void)
{
    const char *report = variable("PINSHIM_REPORT");

    current.strategy = read_word("PINSHIM_STRATEGY", strategies, STRATEGY_MIRROR + 1, 0);
    current.log_file = keep(variable("PINSHIM_LOG_FILE"));
    current.log =
        read_word("PINSHIM_LOG", levels, COUNT_OF(levels), current.log_file ? LOG_INFO : LOG_OFF);
    current.alias_route = read_word("PINSHIM_ALIAS_ROUTE", routes, COUNT_OF(routes), ROUTE_AUTO);
    current.mirror_limit = read_size("PINSHIM_MIRROR_LIMIT", 64 * MIB);
    current.copy_only = read_switch("PINSHIM_COPY_ONLY");
    current.drop_stale = read_switch("PINSHIM_DROP_STALE");
    current.same_address = has_sizes("PINSHIM_SAME_ADDRESS");
    current.same_address |= read_word("PINSHIM_PRESET", presets, COUNT_OF(presets), -1) >= 0;
    /* The allocator acts on this one, but cannot print from inside malloc. */
    read_switch("PINSHIM_SAME_ADDRESS_EARLY");
    current.report = report_switch(report) != 0;
    current.report_file = report_switch(report) < 0 ? keep(report) : NULL;
    STORE(loaded, true);
}

const struct settings *settings(void)
{
    if (LOAD(loaded))
        return &current;
    /* Not pthread_once: ThreadSanitizer's hangs in a child that was forked in the middle of it. */
    pthread_mutex_lock(&lock);
    if (!loaded)
        load();
    pthread_mutex_unlock(&lock);
    return &current;
}

void settings_forked(void)
{
    lock_reset(&lock);
}

bool settings_want_report(void)
{
    return LOAD(loaded) ? current.report : report_switch(variable("PINSHIM_REPORT")) != 0;
}

const char *strategy_name(enum strategy strategy)
{
    return strategies[strategy];
}

const char *alias_route_name(enum alias_route route)
{
    return routes[route];
}
