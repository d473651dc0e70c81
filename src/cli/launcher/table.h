/* The commands, and the rows of util/options.def as the command sees them. All constant. */
#ifndef PINSHIM_CLI_LAUNCHER_TABLE_H
#define PINSHIM_CLI_LAUNCHER_TABLE_H

#include "util/options.h"

enum command {
    COMMAND_RUN,
    COMMAND_STATUS,
    COMMAND_DOCTOR,
    COMMAND_SELFTEST,
    COMMAND_DEMO,
    COMMAND_COUNT,
};

struct command_row {
    const char *name, *operands, *summary;
};

extern const struct command_row commands[COMMAND_COUNT];

/* COMMAND_COUNT if the word is none. */
enum command command_named(const char *word);
/* Their names, separated by spaces. */
const char *command_names(void);

enum option_id {
#define SETTING(id, ...) OPTION_##id,
#define OPTION SETTING
#include "util/options.def"
#undef SETTING
#undef OPTION
    OPTION_COUNT,
};

struct option_row {
    const char *name;
    const char *variable; /* NULL for an option of the command alone */
    enum option_kind kind;
    unsigned commands; /* a bit for each that takes it */
    const char *value, *choices, *summary, *details;
};

extern const struct option_row options[OPTION_COUNT];

static inline bool option_is_for(enum option_id id, enum command command)
{
    return options[id].commands & 1U << command;
}

static inline bool option_needs_value(enum option_id id)
{
    return *options[id].value && options[id].kind != KIND_SWITCH_OR_FILE;
}

/* The values that it takes, as options.def writes them. Empty if they are not a fixed set. */
const char *option_choices(enum option_id id);
/* The first name of each, with this between them. */
const char *option_choice_names(enum option_id id, const char *separator);
/* As in "--log LEVEL" and "--report[=FILE]". */
const char *option_synopsis(enum option_id id);
/* Each "--name" that the command takes, separated by spaces. */
const char *option_names_for(enum command command);

#endif
