#include "util/settings.h"

#include "os/lock.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct settings current;
static atomic_bool loaded;

static void warn(const char *variable, const char *value, const char *expected, const char *choices)
{
    DEFER_CANCELLATION();

    dprintf(STDERR_FILENO, "pinshim: ignoring %s=%.200s: expected %s%s\n", variable, value,
            expected, choices);
}

/* A copy, because programs rewrite their environment, some to set the process title. It is
 * absolute, or a program that changes directory would leave a file in each. */
static const char *kept_path(const char *name)
{
    char *path = NULL;

    if (!name)
        return NULL;

    char *here = *name == '/' || !strcmp(name, "-") ? NULL : getcwd(NULL, 0);
    if (asprintf(&path, "%s%s%s", here ? here : "", here ? "/" : "", name) < 0)
        path = NULL;
    free(here);
    return path;
}

static void load(void)
{
    int saved = errno;

    options_read(&current, warn);
    current.log_file = kept_path(current.log_file);
    current.report_file = kept_path(current.report_file);
    loaded = true;
    errno = saved;
}

const struct settings *settings(void)
{
    if (loaded)
        return &current;
    HOLD(LOCK_SETTINGS);
    if (!loaded)
        load();
    return &current;
}

struct settings settings_peek(void)
{
    struct settings found;

    if (loaded)
        return current;
    options_read(&found, NULL);
    return found;
}
