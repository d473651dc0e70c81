#include "util/log.h"

#include "util/lock.h"
#include "util/size.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LINE_BYTES = 640
};

__attribute__((format(printf, 3, 0))) static void finish(char *line, size_t used,
                                                         const char *format, va_list arguments)
{
    DEFER_CANCELLATION();
    const char *path = settings()->log_file;

    used += (size_t)vsnprintf(line + used, LINE_BYTES - used, format, arguments);
    used = min_size(used, LINE_BYTES - 1);
    line[used++] = '\n';

    /* The log was asked for: if its file cannot be opened, standard error gets it. */
    int file = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666) : -1;
    ssize_t written = write(file < 0 ? STDERR_FILENO : file, line, used);
    (void)written;
    if (file >= 0)
        close(file);
}

void log_range(enum log_level level, uintptr_t start, size_t size, const char *format, ...)
{
    char line[LINE_BYTES];
    va_list arguments;

    if (level > settings()->log)
        return;
    int used = snprintf(line, sizeof line, "pinshim: %s at 0x%lx: ", size_format(size).text, start);
    va_start(arguments, format);
    finish(line, (size_t)used, format, arguments);
    va_end(arguments);
}

void log_line(enum log_level level, const char *format, ...)
{
    char line[LINE_BYTES];
    va_list arguments;

    if (level > settings()->log)
        return;
    int used = snprintf(line, sizeof line, "pinshim: ");
    va_start(arguments, format);
    finish(line, (size_t)used, format, arguments);
    va_end(arguments);
}
