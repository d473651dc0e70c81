#include "util/log.h"

#include "os/basics.h"
#include "os/lock.h"
#include "util/output.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LINE_BYTES = 768
};

static unsigned days_in_month(unsigned year, unsigned month)
{
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);

    return month == 2 ? 28U + leap : 30 + (month + month / 8) % 2;
}

/* Not gmtime_r, whose lock a paused thread may hold, and a forked child may find held for good. */
struct log_time log_time(uint64_t nanoseconds)
{
    uint64_t seconds = nanoseconds / 1000000000;
    unsigned day = (unsigned)(seconds / 86400), second = (unsigned)(seconds % 86400);
    unsigned year = 1970, month = 1;
    struct log_time time;

    while (day >= days_in_month(year, month)) {
        day -= days_in_month(year, month);
        year += month / 12;
        month = month % 12 + 1;
    }
    snprintf(time.text, sizeof time.text, "%u-%02u-%02uT%02u:%02u:%02u.%03uZ", year, month, day + 1,
             second / 3600, second / 60 % 60, second % 60,
             (unsigned)(nanoseconds / 1000000 % 1000));
    return time;
}

/* Apart, so that only a log in a file costs the stack a path. */
__attribute__((noinline)) static bool append_to_file(const char *line, size_t size)
{
    char path[PATH_MAX];

    return output_path(settings()->log_file, path, sizeof path) && output_append(path, line, size);
}

__attribute__((format(printf, 3, 0))) static void
write_line(enum log_level level, const char *subject, const char *format, va_list arguments)
{
    DEFER_CANCELLATION();
    char line[LINE_BYTES];
    int saved = errno;

    size_t used = (size_t)snprintf(line, sizeof line, "pinshim: %s %.64s[%d]: %s%s",
                                   log_time(nanoseconds_on(CLOCK_REALTIME)).text,
                                   program_invocation_short_name, getpid(),
                                   level == LOG_WARN ? "warning: " : "", subject);
    errno = saved;
    used += (size_t)vsnprintf(line + used, sizeof line - used, format, arguments);
    used = min_size(used, sizeof line - 1);
    /* The name of a program or a file must not break the line, or speak to the terminal. */
    for (size_t i = 0; i < used; i++)
        if ((unsigned char)line[i] < ' ')
            line[i] = '?';
    line[used++] = '\n';

    /* The log was asked for: if its file cannot be written, standard error gets it. */
    if (!settings()->log_file || !append_to_file(line, used))
        output_write(STDERR_FILENO, line, used);
    errno = saved;
}

void log_range(enum log_level level, uintptr_t start, size_t size, const char *format, ...)
{
    char subject[64];
    va_list arguments;

    if (level > settings()->log)
        return;
    snprintf(subject, sizeof subject, "%s at 0x%lx: ", size_format(size).text, start);
    va_start(arguments, format);
    write_line(level, subject, format, arguments);
    va_end(arguments);
}

void log_line(enum log_level level, const char *format, ...)
{
    va_list arguments;

    if (level > settings()->log)
        return;
    va_start(arguments, format);
    write_line(level, "", format, arguments);
    va_end(arguments);
}

void log_notice(enum notice kind, const char *format, ...)
{
    static atomic_bool given[NOTICE_KINDS];
    va_list arguments;

    if (!settings()->notices || (atomic_exchange(&given[kind], true) && !settings()->log))
        return;
    va_start(arguments, format);
    write_line(LOG_ERROR, "", format, arguments);
    va_end(arguments);
}
