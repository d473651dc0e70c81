#include "cli/labelled.h"

#include <stdarg.h>
#include <string.h>

#include "cli/escape.h"

enum {
    LABEL_WIDTH = 15,
    TEXT_WIDTH = 80 - LABEL_WIDTH,
};

void print_labelled(const char *label, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *line = text, *next; line; line = next, label = "") {
        next = strlen(line) > TEXT_WIDTH ? memrchr(line, ' ', TEXT_WIDTH + 1) : NULL;
        if (next)
            *next++ = '\0';
        printf("%-*s", LABEL_WIDTH, label);
        write_escaped(stdout, SYNTAX_PLAIN, line);
        putchar('\n');
    }
}
