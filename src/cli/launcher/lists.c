/*
 * Usage: pinshim-lists <FILE
 * Prints FILE with its lists made anew from the table of options. A list stands between a line that
 * has "BEGIN LIST name" and one that has "END LIST". scripts/update-lists runs this.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/launcher/message.h"
#include "cli/launcher/table.h"
#include "os/basics.h"

#define BEGIN "BEGIN LIST "
#define END "END LIST"

/* In Markdown. */
static const char *description(enum option_id id)
{
    const struct option_row *row = &options[id];
    const char *only = "", *choices = "";
    bool is_limited = !(option_is_for(id, COMMAND_RUN) && option_is_for(id, COMMAND_DOCTOR));

    for (enum command command = 0; is_limited && command < COMMAND_COUNT; command++)
        if (option_is_for(id, command))
            only = text_of("%s%s`%s`", only, *only ? " and " : " (", commands[command].name);
    if (row->kind == KIND_CHOICE)
        choices = text_of(": `%s`", option_choice_names(id, "`, `"));
    return text_of("%c%s%s%s%s.%s%s", toupper(*row->summary), row->summary + 1, choices, only,
                   *only ? " only)" : "", *row->details ? " " : "", row->details);
}

static void print_markdown(bool settings)
{
    puts(settings ? "\n| Option | Variable | Meaning |\n|---|---|---|"
                  : "\n| Option | Meaning |\n|---|---|");
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if ((options[id].variable != NULL) == settings)
            printf("| `%s` |%s %s |\n", option_synopsis(id),
                   settings ? text_of(" `%s` |", options[id].variable) : "", description(id));
    putchar('\n');
}

static void print_as_roff(const char *markdown)
{
    bool bold = false;

    for (const char *at = markdown; *at; at++) {
        if (*at == '`')
            fputs((bold = !bold) ? "\\fB" : "\\fR", stdout);
        else if (*at == '-')
            fputs("\\-", stdout);
        else
            putchar(*at == ' ' && at > markdown && at[-1] == '.' ? '\n' : *at);
    }
    putchar('\n');
}

static void print_man_entry(const char *term, const char *text)
{
    fputs(".TP\n.B ", stdout);
    print_as_roff(term);
    print_as_roff(text);
}

static void print_man_options(bool settings)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if ((options[id].variable != NULL) == settings)
            print_man_entry(option_synopsis(id), description(id));
}

static void print_man_variables(bool unused)
{
    (void)unused;
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (options[id].variable)
            print_man_entry(options[id].variable,
                            text_of("As `%s`. %s", option_synopsis(id), description(id)));
}

static void print_completion(bool unused)
{
    (void)unused;
    printf("_pinshim_commands='%s'\n\n_pinshim_options() {\n    case $1 in\n", command_names());
    for (enum command command = 0; command < COMMAND_COUNT; command++)
        printf("    %s) echo '%s' ;;\n", commands[command].name, option_names_for(command));
    puts("    esac\n}\n\n_pinshim_values() {\n    case $1 in");
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        enum option_kind kind = options[id].kind;
        bool is_file = kind == KIND_FILE || kind == KIND_SWITCH_OR_FILE;
        if (kind != KIND_FLAG)
            printf("    --%s) echo '%s' ;;\n", options[id].name,
                   is_file ? "FILE" : option_choice_names(id, " "));
    }
    fputs("    esac\n}\n\n_pinshim_need_a_value='", stdout);
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (option_needs_value(id))
            printf(" --%s", options[id].name);
    puts(" '");
}

static void print_list(const char *marker)
{
    static const struct {
        const char *name;
        void (*print)(bool settings);
        bool settings;
    } lists[] = {
        {"settings-table", print_markdown, true},     {"options-table", print_markdown, false},
        {"settings-man", print_man_options, true},    {"options-man", print_man_options, false},
        {"variables-man", print_man_variables, true}, {"completion", print_completion, false},
    };

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (strncmp(marker, lists[i].name, strlen(lists[i].name)) == 0) {
            lists[i].print(lists[i].settings);
            return;
        }
    }
    fail(EXIT_FAILURE, "there is no list %s", marker);
}

int main(void)
{
    char *line = NULL;
    size_t room = 0;
    bool in_list = false;

    while (getline(&line, &room, stdin) > 0) {
        in_list = in_list && !strstr(line, END);
        if (in_list)
            continue;
        fputs(line, stdout);
        in_list = strstr(line, BEGIN) != NULL;
        if (in_list)
            print_list(strstr(line, BEGIN) + strlen(BEGIN));
    }
    if (in_list)
        fail(EXIT_FAILURE, "a list has no " END);
    finish(EXIT_SUCCESS);
}
