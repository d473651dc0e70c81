#include "util/options.h"

#include "os/basics.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

/* Realm's replicated heap, the one range that it cannot do without. */
#define LEGION_HEAP (16 * MIB)
#define SMALLEST_DEFAULT_MIRROR_LIMIT (64 * MIB)

#define OPTION(...)

enum setting {
#define SETTING(id, ...) SETTING_##id,
#include "util/options.def"
#undef SETTING
};

static const struct setting_row {
    const char *variable;
    enum option_kind kind;
    const char *choices;
} rows[] = {
#define SETTING(id, name, kind, value, choices, ...) {"PINSHIM_" #id, KIND_##kind, choices},
#include "util/options.def"
#undef SETTING
};

/* Not strncasecmp, which follows the program's locale. */
static bool is_named(const char *word, const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (ascii_lower(word[i]) != name[i])
            return false;
    return !word[length];
}

int choice_find(const char *choices, const char *word)
{
    for (int index = 0; *choices;) {
        size_t length = strcspn(choices, " |");
        if (is_named(word, choices, length))
            return index;
        index += choices[length] == ' ';
        choices += length + (choices[length] != '\0');
    }
    return -1;
}

struct choice_name choice_name(const char *choices, int index)
{
    struct choice_name name = {0};

    for (; index > 0 && *choices; choices++)
        index -= *choices == ' ';
    memcpy(name.text, choices, min_size(strcspn(choices, " |"), sizeof name.text - 1));
    return name;
}

static const char *text_of(enum setting setting)
{
    const char *text = secure_getenv(rows[setting].variable);

    return text && *text ? text : NULL;
}

static int read_choice(enum setting setting, int otherwise, option_complaint_fn *complain)
{
    const struct setting_row *row = &rows[setting];
    const char *choices = row->kind == KIND_SWITCH ? SWITCH_CHOICES : row->choices;
    const char *text = text_of(setting);
    int found = text ? choice_find(choices, text) : -1;

    if (text && found < 0 && complain)
        complain(row->variable, text, "one of ", choices);
    return found < 0 ? otherwise : found;
}

static bool read_switch(enum setting setting, bool otherwise, option_complaint_fn *complain)
{
    return read_choice(setting, !otherwise, complain) % 2 == 0;
}

static size_t read_mirror_limit(option_complaint_fn *complain)
{
    const char *text = text_of(SETTING_MIRROR_LIMIT);
    struct sysinfo machine = {0};
    size_t limit;

    if (text && size_parse(text, &limit))
        return limit;
    if (text && complain)
        complain(rows[SETTING_MIRROR_LIMIT].variable, text, SIZE_EXAMPLES, "");
    sysinfo(&machine);
    return max_size(round_down(machine.totalram * machine.mem_unit / 8, MIB),
                    SMALLEST_DEFAULT_MIRROR_LIMIT);
}

static void read_same_address(struct settings *settings, option_complaint_fn *complain)
{
    struct size_list *sizes = &settings->same_address_sizes;
    const char *text = text_of(SETTING_SAME_ADDRESS);

    if (text && !size_list_parse(text, sizes) && complain)
        complain(rows[SETTING_SAME_ADDRESS].variable, text, SIZES_EXAMPLES, "");
    if (settings->preset == PRESET_LEGION)
        sizes->spans[sizes->count++] = (struct size_span){LEGION_HEAP, LEGION_HEAP};
    settings->same_address = sizes->count > 0;
    settings->same_address_early = read_switch(SETTING_SAME_ADDRESS_EARLY, false, complain);
}

static void read_outputs(struct settings *settings, option_complaint_fn *complain)
{
    const char *log_file = text_of(SETTING_LOG_FILE);
    const char *report = text_of(SETTING_REPORT);
    int report_switch = report ? choice_find(SWITCH_CHOICES, report) : 1;

    settings->log = read_choice(SETTING_LOG, log_file ? LOG_INFO : LOG_OFF, complain);
    settings->notices = read_choice(SETTING_LOG, -1, NULL) != LOG_OFF;
    settings->log_file = log_file && strcmp(log_file, "-") != 0 ? log_file : NULL;
    settings->report = report_switch < 0 || report_switch % 2 == 0;
    settings->report_file = report_switch < 0 ? report : NULL;
}

void options_read(struct settings *settings, option_complaint_fn *complain)
{
    *settings = (struct settings){0};
    settings->strategy = read_choice(SETTING_STRATEGY, STRATEGY_AUTO, complain);
    settings->host_pointers = read_choice(SETTING_HOST_POINTERS, HOST_POINTERS_AUTO, complain);
    settings->reach = read_choice(SETTING_REACH, REACH_ALL, complain);
    settings->alias_route = read_choice(SETTING_ALIAS_ROUTE, ROUTE_AUTO, complain);
    settings->mirror_limit = read_mirror_limit(complain);
    settings->copy_only = read_switch(SETTING_COPY_ONLY, false, complain);
    settings->drop_stale = read_switch(SETTING_DROP_STALE, false, complain);
    settings->proxy = read_switch(SETTING_PROXY, true, complain);
    settings->preset = read_choice(SETTING_PRESET, PRESET_AUTO, complain);
    settings->chose_host_pointers = read_choice(SETTING_HOST_POINTERS, -1, NULL) >= 0;
    settings->chose_mirrors = settings->strategy != STRATEGY_AUTO || settings->reach != REACH_ALL ||
                              text_of(SETTING_MIRROR_LIMIT);
    read_same_address(settings, complain);
    read_outputs(settings, complain);
}

const char *strategy_name(enum strategy strategy)
{
    static const char names[][16] = {"auto",     "native", "merged", "chunked",
                                     "pageable", "mapped", "mirror", "same-address"};

    return names[strategy];
}

const char *alias_route_name(enum alias_route route)
{
    static const char names[][16] = {"auto", "mremap", "descriptor", "none"};

    return names[route];
}
