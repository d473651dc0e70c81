#include "cli/escape.h"

#include <string.h>

void write_escaped(FILE *file, enum syntax syntax, const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte < ' ' || *byte > '~')
            fputc('?', file);
        else if (syntax == SYNTAX_JSON && strchr("\"\\", *byte))
            fprintf(file, "\\%c", *byte);
        else if (syntax == SYNTAX_XML && strchr("\"&<>", *byte))
            fprintf(file, "&#%d;", *byte);
        else
            fputc(*byte, file);
    }
}
