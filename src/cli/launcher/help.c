#include "cli/launcher/help.h"

#include <ctype.h>

enum {
    SYNOPSIS_WIDTH = 21
};

static void print_options(FILE *out, enum command command, bool with_variable, const char *heading)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if ((options[id].variable != NULL) != with_variable ||
            (command != COMMAND_COUNT && !option_is_for(id, command)))
            continue;
        fprintf(out, "%s  %-*s %s\n", heading, SYNOPSIS_WIDTH, option_synopsis(id),
                options[id].summary);
        if (options[id].kind == KIND_CHOICE)
            fprintf(out, "  %-*s (%s)\n", SYNOPSIS_WIDTH, "", option_choice_names(id, " "));
        heading = "";
    }
}

static void print_overview(FILE *out)
{
    for (enum command command = 0; command < COMMAND_COUNT; command++)
        fprintf(out, "%-6s pinshim %s%s\n", command ? "" : "Usage:", commands[command].name,
                commands[command].operands);
    fputs("\nMake CUDA host memory registration work where the driver refuses it.\n\nCommands:\n",
          out);
    for (enum command command = 0; command < COMMAND_COUNT; command++)
        fprintf(out, "  %-10s %s\n", commands[command].name, commands[command].summary);
}

void help_print(FILE *out, enum command command)
{
    if (command == COMMAND_COUNT) {
        print_overview(out);
    } else {
        const struct command_row *row = &commands[command];
        fprintf(out, "Usage: pinshim %s%s\n\n%c%s.\n", row->name, row->operands,
                toupper(*row->summary), row->summary + 1);
    }
    print_options(
        out, command, true,
        "\nOptions of the shim, each also a variable (--log-file is PINSHIM_LOG_FILE):\n");
    print_options(out, command, false, "\nOptions of the command:\n");
    fputs("\nSee pinshim(1) and libpinshim(7).\n", out);
}
