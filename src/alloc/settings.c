#include "alloc/settings.h"

#include <stdlib.h>
#include <strings.h>

#include "util/size.h"

static struct size_list sizes;
static bool start_early;

static bool is_set_to(const char *variable, const char *word)
{
    const char *value = secure_getenv(variable);
    return value && strcasecmp(value, word) == 0;
}

void settings_read(void)
{
    static const char *const yes[] = {"1", "yes", "true", "on"};
    for (size_t i = 0; i < sizeof yes / sizeof *yes; i++)
        start_early |= is_set_to("PINSHIM_SAME_ADDRESS_EARLY", yes[i]);

    const char *list = secure_getenv("PINSHIM_SAME_ADDRESS");
    if (list)
        size_list_parse(list, &sizes);
    if (is_set_to("PINSHIM_PRESET", "legion"))
        size_list_parse("16M", &sizes);
}

bool settings_lists(size_t size)
{
    return size_list_has(&sizes, size);
}

bool settings_start_early(void)
{
    return start_early;
}
