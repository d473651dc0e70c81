#include "util/size.h"

#include <stdio.h>
#include <string.h>

static const char units[] = "KMGT";

/* Not toupper: the program's locale must not change what a setting means. */
static char upper(char c)
{
    return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

/* Returns the text after one size, or NULL. */
static const char *scan(const char *text, size_t *size)
{
    const char *at = text;
    size_t value = 0;

    for (; *at >= '0' && *at <= '9'; at++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *at - '0', &value))
            return NULL;
    if (at == text)
        return NULL;

    const char *unit = *at ? strchr(units, upper(*at)) : NULL;
    if (unit) {
        if (__builtin_mul_overflow(value, KIB << (10 * (unit - units)), &value))
            return NULL;
        at++;
        if (upper(at[0]) == 'I' && upper(at[1]) == 'B')
            at++;
    }
    if (upper(*at) == 'B')
        at++;
    *size = value;
    return at;
}

bool size_parse(const char *text, size_t *size)
{
    size_t value;
    const char *rest = scan(text, &value);

    if (!rest || *rest)
        return false;
    *size = value;
    return true;
}

bool size_list_parse(const char *text, struct size_list *list)
{
    size_t count = list->count;

    do {
        size_t low = 0;
        text = scan(text, &low);
        size_t high = low;
        if (text && *text == '-')
            text = scan(text + 1, &high);
        if (!text || (*text && *text != ',') || low > high || count == SIZE_LIST_MAX)
            return false;
        list->spans[count].low = low;
        list->spans[count++].high = high;
    } while (*text++);
    list->count = count;
    return true;
}

bool size_list_has(const struct size_list *list, size_t size)
{
    for (size_t i = 0; i < list->count; i++)
        if (size >= list->spans[i].low && size <= list->spans[i].high)
            return true;
    return false;
}

struct size_text size_format(size_t size)
{
    struct size_text out;
    size_t unit = 0;

    for (; size && size % KIB == 0 && units[unit]; unit++)
        size /= KIB;
    if (unit)
        snprintf(out.text, sizeof out.text, "%zu %ciB", size, units[unit - 1]);
    else
        snprintf(out.text, sizeof out.text, "%zu B", size);
    return out;
}
