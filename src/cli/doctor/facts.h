/*
 * What the doctor has found out, as named values. A name is "section.key", and the JSON report is
 * these values and nothing else, so none may be personal. One thread uses this, so no lock.
 *
 * A value is a number, true, false or text, as its spelling shows.
 */
#ifndef PINSHIM_CLI_DOCTOR_FACTS_H
#define PINSHIM_CLI_DOCTOR_FACTS_H

#include <stdbool.h>

/* In a probe: sends a fact to the parent at once, so that it outlives a crash. */
__attribute__((format(printf, 2, 3))) void fact_tell(const char *name, const char *format, ...);
void fact_tell_whether(const char *name, bool value);

/* In the parent: takes in a probe's output. */
void facts_read(char *output);

/* Sets a fact that is text, whatever it looks like. */
void fact_set_text(const char *name, const char *text);
void fact_set_number(const char *name, long number);
void fact_set_whether(const char *name, bool value);

/* The value, or "unknown". */
const char *fact(const char *name);
bool fact_known(const char *name);
bool fact_is(const char *name, const char *value);

void facts_print_json(void);

#endif
