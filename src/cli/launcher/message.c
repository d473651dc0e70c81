#include "cli/launcher/message.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((format(printf, 1, 0))) static char *text_from(const char *format, va_list arguments)
{
    char *text;

    if (vasprintf(&text, format, arguments) >= 0)
        return text;
    fputs("pinshim: out of memory\n", stderr);
    _exit(EXIT_INSTALLATION);
}

char *text_of(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = text_from(format, arguments);
    va_end(arguments);
    return text;
}

char *folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return text_of("%.*s", slash ? (int)(slash - path) : 0, path);
}

void caution(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fprintf(stderr, "pinshim: %s\n", text_from(format, arguments));
    va_end(arguments);
}

void fail(int status, const char *format, ...)
{
    va_list arguments;

    fflush(stdout);
    va_start(arguments, format);
    caution("%s", text_from(format, arguments));
    va_end(arguments);
    _exit(status);
}

/* Not exit: an inherited shim would write its report on the way. */
void finish(int status)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        fail(EXIT_FAILURE, "cannot write to standard output");
    _exit(status);
}
