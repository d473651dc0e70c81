#include "cli/launcher/table.h"

#include <string.h>

#include "board/names.h"
#include "cli/launcher/message.h"
#include "os/basics.h"

const struct command_row commands[COMMAND_COUNT] = {
    [COMMAND_RUN] = {"run", " [OPTIONS] [--] COMMAND [ARGUMENT...]",
                     "run COMMAND with the shim; the word 'run' may be left out"},
    [COMMAND_STATUS] = {"status", " [PID] [--json] [--watch]",
                        "show what the shim does in a running process, or in all of yours"},
    [COMMAND_DOCTOR] = {"doctor", " [OPTIONS] [--json]",
                        "tell what this machine needs; --json prints a report for a bug"},
    [COMMAND_SELFTEST] = {"selftest", " [OPTIONS] [--junit FILE]",
                          "check every strategy on the GPU, and print TAP"},
    [COMMAND_DEMO] = {"demo", "", "show a program failing on a model of a Nano, then passing"},
};

enum {
    FOR_RUN = 1 << COMMAND_RUN,
    FOR_STATUS = 1 << COMMAND_STATUS,
    FOR_DOCTOR = 1 << COMMAND_DOCTOR,
    FOR_SELFTEST = 1 << COMMAND_SELFTEST,
    FOR_LAUNCHING = FOR_RUN | FOR_DOCTOR | FOR_SELFTEST,
    FOR_ALL = (1 << COMMAND_COUNT) - 1,
};

const struct option_row options[OPTION_COUNT] = {
#define SETTING(id, name, kind, value, choices, summary, details) \
    {name, "PINSHIM_" #id, KIND_##kind, FOR_LAUNCHING, value, choices, summary, details},
#define OPTION(id, name, kind, value, choices, commands, summary, details) \
    {name, NULL, KIND_##kind, commands, value, choices, summary, details},
#include "util/options.def"
};

static const char *joined(const char *list, const char *separator, const char *item)
{
    return text_of("%s%s%s", list, *list ? separator : "", item);
}

enum command command_named(const char *word)
{
    enum command command = 0;

    while (command < COMMAND_COUNT && strcmp(word, commands[command].name) != 0)
        command++;
    return command;
}

const char *command_names(void)
{
    const char *list = "";

    for (enum command command = 0; command < COMMAND_COUNT; command++)
        list = joined(list, " ", commands[command].name);
    return list;
}

static const char *board_choices(void)
{
#define BOARD_ROW(name, model) {name, model},
    static const struct {
        const char *name, *model;
    } boards[] = {BOARD_NAMES(BOARD_ROW)};
    const char *list = "";

    for (size_t i = 0; i < COUNT_OF(boards); i++) {
        if (strcmp(boards[i].name, boards[i].model) != 0)
            continue;
        list = joined(list, " ", boards[i].model);
        for (size_t other = 0; other < COUNT_OF(boards); other++)
            if (other != i && strcmp(boards[other].model, boards[i].model) == 0)
                list = joined(list, "|", boards[other].name);
    }
    return list;
}

const char *option_choices(enum option_id id)
{
    if (id == OPTION_BOARD)
        return board_choices();
    return options[id].kind == KIND_SWITCH ? SWITCH_CHOICES : options[id].choices;
}

const char *option_choice_names(enum option_id id, const char *separator)
{
    const char *choices = option_choices(id), *list = "";

    for (int i = 0; *choice_name(choices, i).text; i++)
        list = joined(list, separator, choice_name(choices, i).text);
    return list;
}

const char *option_synopsis(enum option_id id)
{
    const struct option_row *row = &options[id];

    if (row->kind == KIND_SWITCH_OR_FILE)
        return text_of("--%s[=%s]", row->name, row->value);
    return text_of("--%s%s%s", row->name, *row->value ? " " : "", row->value);
}

const char *option_names_for(enum command command)
{
    const char *list = "";

    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (option_is_for(id, command))
            list = joined(list, " ", text_of("--%s", options[id].name));
    return list;
}
