#include "cli/launcher/arguments.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/launcher/help.h"
#include "cli/launcher/message.h"
#include "cli/launcher/program.h"
#include "util/output.h"

/* Values */

/* "Jetson Orin Nano" and "orin_nano" are orin-nano. */
static const char *plain_board_name(const char *spoken)
{
    char *name = text_of("%s", spoken);

    for (char *gap = name; (gap = strpbrk(gap, " _"));)
        *gap = '-';
    return strncasecmp(name, "jetson-", strlen("jetson-")) == 0 ? name + strlen("jetson-") : name;
}

static const char *checked_choice(enum option_id id, const char *value)
{
    const char *choices = option_choices(id);
    int index = choice_find(choices, id == OPTION_BOARD ? plain_board_name(value) : value);

    if (index < 0)
        fail(EXIT_USAGE, "--%s cannot be '%s'. Choose from: %s", options[id].name, value,
             option_choice_names(id, " "));
    return text_of("%s", choice_name(choices, index).text);
}

static const char *checked_size(const char *name, const char *value)
{
    size_t size;

    if (!size_parse(value, &size))
        fail(EXIT_USAGE, "--%s cannot be '%s'. Give " SIZE_EXAMPLES, name, value);
    return value;
}

static const char *checked_sizes(const char *name, const char *earlier, const char *value)
{
    const char *all = earlier ? text_of("%s,%s", earlier, value) : value;
    size_t count = 1;

    for (const char *comma = all; (comma = strchr(comma, ',')); comma++)
        count++;
    if (count > SIZE_LIST_MAX)
        fail(EXIT_USAGE, "--%s takes at most %d sizes. Use a range", name, SIZE_LIST_MAX);
    if (!size_list_parse(value, &(struct size_list){0}))
        fail(EXIT_USAGE, "--%s cannot be '%s'. Give " SIZES_EXAMPLES, name, value);
    return all;
}

/* Absolute, because the command or its children may change directory before they write. */
static const char *checked_file(const char *name, const char *value)
{
    struct stat status;

    if (!*value)
        fail(EXIT_USAGE, "--%s needs a file name", name);
    if (strcmp(value, "-") == 0)
        return value;

    const char *here = *value == '/' ? "" : get_current_dir_name();
    if (!here)
        fail(EXIT_USAGE, "--%s: cannot write to '%s': the current folder is gone", name, value);
    const char *path = text_of("%s%s%s", here, *here ? "/" : "", value);
    const char *folder = text_of("%s/.", folder_of(path));
    bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode))
        fail(EXIT_USAGE, "--%s needs a file, and '%s' is a folder", name, path);
    /* Standard error may be another user's pipe, which can be written but not opened. */
    if (output_standard_descriptor(path) < 0 && eaccess(exists ? path : folder, W_OK) != 0)
        fail(EXIT_USAGE, "--%s: cannot write to '%s': %m", name, path);
    return path;
}

/* `value` is NULL if the option came without one. */
static const char *checked(enum option_id id, const char *earlier, const char *value)
{
    const char *name = options[id].name;

    if (!value && !option_needs_value(id))
        return "1";
    /* A missing value counts as an empty one, so that the message lists the right ones. */
    value = value ? value : "";
    switch (options[id].kind) {
    case KIND_SWITCH:
    case KIND_CHOICE:
        return checked_choice(id, value);
    case KIND_SIZE:
        return checked_size(name, value);
    case KIND_SIZES:
        return checked_sizes(name, earlier, value);
    case KIND_FILE:
    case KIND_SWITCH_OR_FILE:
        return checked_file(name, value);
    case KIND_FLAG:
        break;
    }
    fail(EXIT_USAGE, "--%s takes no value", name);
}

/* Words */

/* Whether the first word after `run`'s option was meant as its value, not as the program. */
static bool is_meant_as_value(enum option_kind kind, char **next)
{
    /* `true` and `yes` are programs too, but nobody gives them arguments. */
    if (kind == KIND_SWITCH)
        return next[1] || !program_exists(*next);
    return !program_exists(*next) &&
           (strstr(*next, ".json") || (next[1] && (*next[1] == '-' || program_exists(next[1]))));
}

/* An optional value needs its '='. Without it the value would be taken for the program. */
static void catch_detached_value(const struct invocation *invocation, enum option_id id,
                                 char **next)
{
    enum option_kind kind = options[id].kind;

    if (!*next || (**next == '-' && (*next)[1]) ||
        (invocation->run_is_implied && command_named(*next) != COMMAND_COUNT))
        return;

    bool could_be_value = kind == KIND_SWITCH_OR_FILE ||
                          (kind == KIND_SWITCH && choice_find(SWITCH_CHOICES, *next) >= 0);
    if (could_be_value && (invocation->command != COMMAND_RUN || is_meant_as_value(kind, next)))
        fail(EXIT_USAGE,
             "--%s takes its value only after '=': write --%s=%s. If '%s' is the command, put -- "
             "before it",
             options[id].name, options[id].name, *next, *next);
}

static void answer_at_once(const struct invocation *invocation, enum option_id id)
{
    if (id == OPTION_HELP)
        help_print(stdout, invocation->run_is_implied ? COMMAND_COUNT : invocation->command);
    else if (id == OPTION_VERSION)
        puts("pinshim " PINSHIM_VERSION);
    else
        return;
    finish(EXIT_SUCCESS);
}

/* The option at optind; OPTION_COUNT for "--" or a word that is none. Its value is in optarg. */
static enum option_id next_option(enum command command, int count, char **words)
{
    struct option known[OPTION_COUNT + 1] = {{0}};
    const char *word = words[optind];

    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        known[id] = (struct option){options[id].name, optional_argument, NULL, (int)id};

    int found = getopt_long(count, words, "+:h", known, NULL);
    if (found < 0 && strcmp(word, "-") != 0)
        return OPTION_COUNT;
    if (strcmp(word, "-h") == 0)
        return OPTION_HELP;
    /* A script that abbreviated would break when an option is added. */
    int length = (int)strcspn(word, "=");
    if (found < 0 || found >= OPTION_COUNT ||
        (size_t)length != strlen("--") + strlen(options[found].name))
        fail(EXIT_USAGE, "unknown option '%.*s'. Choose from: %s", length, word,
             option_names_for(command));
    /* Unlike getopt, never take "--" or the next option for a forgotten value. */
    if (!optarg && option_needs_value(found) && optind < count &&
        strncmp(words[optind], "--", 2) != 0)
        optarg = words[optind++];
    return found;
}

/* Reads up to the next word that is no option. True if "--" ended them for good. */
static bool read_options(struct invocation *invocation, int count, char **words)
{
    while (optind < count) {
        bool is_last = strcmp(words[optind], "--") == 0;
        enum option_id id = next_option(invocation->command, count, words);
        if (id == OPTION_COUNT)
            return is_last;
        answer_at_once(invocation, id);
        if (!optarg)
            catch_detached_value(invocation, id, words + optind);
        invocation->values[id] = checked(id, invocation->values[id], optarg);
    }
    return true;
}

static void check_that_options_belong(const struct invocation *invocation)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (!invocation->values[id] || option_is_for(id, invocation->command))
            continue;
        if (invocation->command == COMMAND_DEMO)
            fail(EXIT_USAGE, "'pinshim demo' takes no options");

        const char *owners = "";
        for (enum command command = 0; command < COMMAND_COUNT; command++)
            if (option_is_for(id, command))
                owners = text_of("%s%s'pinshim %s'", owners, *owners ? " and " : "",
                                 commands[command].name);
        fail(EXIT_USAGE, "--%s belongs to %s", options[id].name, owners);
    }
}

struct invocation arguments_read(int count, char **words)
{
    struct invocation invocation = {.command = COMMAND_RUN, .run_is_implied = true};

    if (count < 2) {
        help_print(stderr, COMMAND_COUNT);
        finish(EXIT_USAGE);
    }
    if (strcmp(words[1], "help") == 0) {
        help_print(stdout, count > 2 ? command_named(words[2]) : COMMAND_COUNT);
        finish(EXIT_SUCCESS);
    }

    bool ended = read_options(&invocation, count, words);
    if (!ended && command_named(words[optind]) != COMMAND_COUNT) {
        invocation.command = command_named(words[optind++]);
        invocation.run_is_implied = false;
        ended = read_options(&invocation, count, words);
    }
    if (invocation.command == COMMAND_STATUS && optind < count) {
        invocation.pid = words[optind++];
        if (!ended)
            read_options(&invocation, count, words);
    }
    check_that_options_belong(&invocation);
    if (invocation.command == COMMAND_RUN && optind == count)
        fail(EXIT_USAGE, "nothing to run. Usage: pinshim run [OPTIONS] -- COMMAND...");
    if (invocation.command != COMMAND_RUN && optind < count)
        fail(EXIT_USAGE, "'pinshim %s' takes no argument '%s'. See pinshim %s --help",
             commands[invocation.command].name, words[optind], commands[invocation.command].name);
    invocation.program = words + optind;
    return invocation;
}
