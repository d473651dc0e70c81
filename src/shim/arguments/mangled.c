#include "shim/arguments/mangled.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define MAX_DEPTH 64

enum kind {
    OTHER,
    POINTER,
    NUMBER
};

/* To give up, it skips to the end of the name with `failed` set. */
struct reader {
    const char *at, *end;
    bool failed;
    bool has_class;         /* a name has been read */
    struct types last_list; /* the template arguments that were read last */
    struct types of_kernel; /* those that T_, T0_ and so on stand for */
    bool repeats_a_pointer; /* S_, S0_ and so on can stand for nothing else */
};

static enum kind give_up(struct reader *reader)
{
    reader->at = reader->end;
    reader->failed = true;
    return OTHER;
}

static bool take(struct reader *reader, const char *one_of)
{
    bool found = *reader->at && strchr(one_of, *reader->at);

    reader->at += found;
    return found;
}

static void skip_past(struct reader *reader, char last)
{
    const char *found = strchr(reader->at, last);

    if (found)
        reader->at = found + 1;
    else
        give_up(reader);
}

static void add(struct types *list, enum kind kind)
{
    if (list->count < 64) {
        list->pointers |= (uint64_t)(kind == POINTER) << list->count;
        list->numbers |= (uint64_t)(kind == NUMBER) << list->count;
    }
    list->count++;
}

static enum kind read_type(struct reader *reader, unsigned depth);

/* Up to its closing E. Only among template arguments is L a literal, as in Li128E. */
static struct types read_list(struct reader *reader, bool of_arguments, unsigned depth)
{
    struct types list = {0};

    while (!reader->failed && !take(reader, "E")) {
        bool is_literal = of_arguments && take(reader, "L");
        add(&list, read_type(reader, depth + 1));
        if (is_literal)
            skip_past(reader, 'E');
    }
    return list;
}

static enum kind read_template_parameter(struct reader *reader)
{
    unsigned long index = *reader->at == '_' ? 0 : strtoul(reader->at, NULL, 10) + 1;

    skip_past(reader, '_');
    if (index >= 64)
        return OTHER;
    if (reader->of_kernel.pointers >> index & 1)
        return POINTER;
    return reader->of_kernel.numbers >> index & 1 ? NUMBER : OTHER;
}

static enum kind read_name(struct reader *reader, unsigned depth)
{
    char *text;

    reader->has_class = true;
    if (strspn(reader->at, DIGITS)) {
        unsigned long length = strtoul(reader->at, &text, 10);
        if (length > (size_t)(reader->end - text))
            return give_up(reader);
        reader->at = text + length;
    } else if (take(reader, "NF")) {
        read_list(reader, false, depth);
    } else if (take(reader, "JX")) {
        read_list(reader, true, depth);
    } else if (take(reader, "Z")) { /* a function, then what is local to it */
        read_list(reader, false, depth);
        read_type(reader, depth + 1);
    } else if (take(reader, "U")) { /* a lambda, or a type with no name */
        if (take(reader, "l"))
            read_list(reader, false, depth);
        skip_past(reader, '_');
    } else {
        give_up(reader);
    }
    return OTHER;
}

static enum kind read_type(struct reader *reader, unsigned depth)
{
    enum kind kind = OTHER;

    if (depth > MAX_DEPTH)
        return give_up(reader);
    if (take(reader, "abcdefghijlmnostvwxy"))
        return NUMBER;
    if (take(reader, "KVrLB"))
        return read_type(reader, depth + 1);
    if (take(reader, "PRO")) {
        read_type(reader, depth + 1);
        return POINTER;
    }
    if (take(reader, "T")) {
        kind = read_template_parameter(reader);
    } else if (!take(reader, "S") || take(reader, "t")) { /* St is std:: */
        read_name(reader, depth);
    } else {
        skip_past(reader, '_');
        kind = reader->repeats_a_pointer ? POINTER : OTHER;
    }
    if (!take(reader, "I"))
        return kind;
    reader->last_list = read_list(reader, true, depth);
    return OTHER;
}

struct types mangled_parameters(const char *name)
{
    struct types parameters = {0};

    if (strncmp(name, "_Z", 2) != 0)
        return parameters;

    struct reader reader = {.at = name + 2, .end = name + strlen(name)};
    read_type(&reader, 0);
    /* Only a template's name has the return type, which for a kernel is void. */
    bool is_template = take(&reader, "v");
    if (is_template)
        reader.of_kernel = reader.last_list;
    for (reader.has_class = is_template; *reader.at;) {
        reader.repeats_a_pointer = !reader.has_class;
        add(&parameters, read_type(&reader, 0));
    }
    return reader.failed ? (struct types){0} : parameters;
}
