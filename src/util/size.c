#include "util/size.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

static const char units[] = "KMGT";

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Moves past `word`, in any letter case, if the text starts with it. */
static bool skip(const char **text, const char *word)
{
    size_t length = 0;

    for (; word[length]; length++)
        if (ascii_lower((*text)[length]) != ascii_lower(word[length]))
            return false;
    *text += length;
    return true;
}

static size_t scan_unit(const char **text)
{
    size_t unit = 1;

    for (size_t i = 0; units[i] && unit == 1; i++)
        if (skip(text, (char[]){units[i], '\0'}))
            unit = KIB << (10 * i);
    if (unit > 1)
        skip(text, "i");
    skip(text, "B");
    return unit;
}

/* Returns the text after one size, or NULL. A part of a byte is dropped. */
static const char *scan(const char *text, size_t *size)
{
    size_t whole = 0, part = 0;

    if (skip(&text, "unlimited")) {
        *size = SIZE_MAX;
        return text;
    }
    if (!is_digit(*text))
        return NULL;
    for (; is_digit(*text); text++)
        if (__builtin_mul_overflow(whole, 10, &whole) ||
            __builtin_add_overflow(whole, *text - '0', &whole))
            return NULL;

    const char *point = text;
    if (*point == '.' && is_digit(point[1]))
        text += 1 + strspn(point + 1, "0123456789");
    const char *digit = text;
    size_t unit = scan_unit(&text);
    if (digit > point && unit == 1)
        return NULL;
    while (--digit > point)
        part = (part + (size_t)(*digit - '0') * unit) / 10;
    if (__builtin_mul_overflow(whole, unit, &whole))
        return NULL;
    *size = whole + part;
    return text;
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
        if (!text || (*text && *text != ',') || low > high || count >= SIZE_LIST_MAX)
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

    if (size == SIZE_MAX)
        return (struct size_text){"unlimited"};
    for (; size && size % KIB == 0 && units[unit]; unit++)
        size /= KIB;
    if (unit)
        snprintf(out.text, sizeof out.text, "%zu %ciB", size, units[unit - 1]);
    else
        snprintf(out.text, sizeof out.text, "%zu B", size);
    return out;
}

struct size_text size_format_roughly(size_t size)
{
    struct size_text out;
    size_t unit = 0;

    if (size < KIB || size == SIZE_MAX)
        return size_format(size);
    for (; size >= MIB && units[unit + 1]; unit++)
        size /= KIB;

    size_t tenths = (size * 10 + KIB / 2) / KIB;
    if (size % KIB)
        snprintf(out.text, sizeof out.text, "%zu.%zu %ciB", tenths / 10, tenths % 10, units[unit]);
    else
        snprintf(out.text, sizeof out.text, "%zu %ciB", size / KIB, units[unit]);
    return out;
}
