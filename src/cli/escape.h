/*
 * Writes outside text so that it stays text. A byte that is not printable ASCII becomes '?', since
 * neither its encoding nor its effect on a terminal is known. No state, so no lock.
 */
#ifndef PINSHIM_CLI_ESCAPE_H
#define PINSHIM_CLI_ESCAPE_H

#include <stdio.h>

enum syntax {
    SYNTAX_PLAIN,
    SYNTAX_JSON, /* inside a string */
    SYNTAX_XML,  /* inside an element, or an attribute in double quotes */
};

void write_escaped(FILE *file, enum syntax syntax, const char *text);

#endif
