#include "cli/doctor/facts.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/escape.h"
#include "cli/require.h"

enum {
    REPORT_VERSION = 1
};

static struct fact {
    char name[64];
    char value[512];
    bool is_text;
} facts[128];
static size_t fact_count;

void fact_tell(const char *name, const char *format, ...)
{
    va_list arguments;

    printf("%s=", name);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

void fact_tell_whether(const char *name, bool value)
{
    fact_tell(name, "%s", value ? "true" : "false");
}

static struct fact *find(const char *name)
{
    for (size_t i = 0; i < fact_count; i++)
        if (strcmp(facts[i].name, name) == 0)
            return &facts[i];
    return NULL;
}

static void set(const char *name, const char *value, bool is_text)
{
    struct fact *slot = find(name);

    if (!slot && fact_count == COUNT_OF(facts))
        give_up("pinshim: the probes told more than %zu facts", fact_count);
    if (!slot)
        slot = &facts[fact_count++];
    snprintf(slot->name, sizeof slot->name, "%s", name);
    snprintf(slot->value, sizeof slot->value, "%s", value);
    slot->is_text = is_text;
}

static bool is_json_literal(const char *value)
{
    char canonical[24];

    snprintf(canonical, sizeof canonical, "%ld", strtol(value, NULL, 10));
    return strcmp(value, canonical) == 0 || strcmp(value, "true") == 0 ||
           strcmp(value, "false") == 0;
}

void facts_read(char *output)
{
    for (char *line = strsep(&output, "\n"); line; line = strsep(&output, "\n")) {
        /* A driver or another preload may print lines of its own. */
        size_t length = strspn(line, "abcdefghijklmnopqrstuvwxyz0123456789_.");
        if (line[length] != '=' || !memchr(line, '.', length) || length >= sizeof facts->name)
            continue;
        line[length] = '\0';
        set(line, line + length + 1, !is_json_literal(line + length + 1));
    }
}

void fact_set_text(const char *name, const char *text)
{
    set(name, text, true);
}

void fact_set_number(const char *name, long number)
{
    char digits[24];

    snprintf(digits, sizeof digits, "%ld", number);
    set(name, digits, false);
}

void fact_set_whether(const char *name, bool value)
{
    set(name, value ? "true" : "false", false);
}

const char *fact(const char *name)
{
    const struct fact *found = find(name);

    return found ? found->value : "unknown";
}

bool fact_known(const char *name)
{
    return find(name) != NULL;
}

bool fact_is(const char *name, const char *value)
{
    return strcmp(fact(name), value) == 0;
}

static size_t section_length(const struct fact *entry)
{
    return strcspn(entry->name, ".");
}

static bool same_section(const struct fact *a, const struct fact *b)
{
    return strncmp(a->name, b->name, section_length(a) + 1) == 0;
}

static void print_section(const struct fact *first)
{
    printf(",\n  \"%.*s\": {", (int)section_length(first), first->name);
    for (const struct fact *entry = first; entry < facts + fact_count; entry++) {
        if (!same_section(first, entry))
            continue;

        const char *quote = entry->is_text ? "\"" : "";
        printf("%s\n    \"%s\": %s", entry == first ? "" : ",",
               entry->name + section_length(entry) + 1, quote);
        write_escaped(stdout, SYNTAX_JSON, entry->value);
        fputs(quote, stdout);
    }
    printf("\n  }");
}

void facts_print_json(void)
{
    printf("{\n  \"version\": %d,\n  \"pinshim\": \"%s\"", REPORT_VERSION, PINSHIM_VERSION);
    for (const struct fact *entry = facts; entry < facts + fact_count; entry++) {
        const struct fact *first = facts;
        while (!same_section(first, entry))
            first++;
        if (first == entry)
            print_section(first);
    }
    printf("\n}\n");
}
