/* pinshim: turns options into variables and a preload, then becomes the program or a tool. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/driver.h"
#include "cli/launcher/installation.h"
#include "cli/launcher/links.h"
#include "cli/launcher/message.h"
#include "cli/launcher/program.h"
#include "cli/launcher/variables.h"
#include "cli/status/status.h"
#include "util/output.h"

static const char *loadable(enum part part, const char *name)
{
    return text_of("%s/%s", links_loadable_folder(installation_file(part, name)), name);
}

static const char *with_library(const char *preload, const char *library)
{
    return text_of("%s%s%s", preload, *preload ? ":" : "", library);
}

static bool needs_allocator(void)
{
    struct settings settings;

    options_read(&settings, NULL);
    return settings.same_address;
}

/* Processes add to the report that they find, so a run starts with none. */
static void empty_old_report(const char *report)
{
    if (report && *report == '/' && !output_is_per_process(report) &&
        !output_is_stream(report, getenv(options[OPTION_LOG_FILE].variable)) &&
        access(report, F_OK) == 0 && truncate(report, 0) != 0)
        fail(EXIT_USAGE, "--report: cannot write to '%s': %m", report);
}

/* A sanitized or foreign preload cannot pass through the tests' scripts, so they apply it last. */
__attribute__((noreturn)) static void hand_to_starter(const char *starter, const char *preload,
                                                      char **arguments)
{
    size_t count = 0;

    while (arguments[count])
        count++;

    char *all[count + 3];
    all[0] = (char *)starter;
    all[1] = (char *)preload;
    memcpy(all + 2, arguments, (count + 1) * sizeof *arguments);
    program_become(starter, all);
}

/* `shim` is the library in `preload` that the program is meant to get, or NULL. */
__attribute__((noreturn)) static void start(const char *path, char **arguments, const char *preload,
                                            const char *shim)
{
    const char *starter = getenv("PINSHIM_TEST_STARTER");

    if (starter && *starter)
        hand_to_starter(starter, preload, arguments);
    if (shim)
        program_prepare(path, shim);
    if (*preload)
        setenv("LD_PRELOAD", preload, 1);
    else
        unsetenv("LD_PRELOAD");
    program_become(path, arguments);
}

__attribute__((noreturn)) static void run(const struct invocation *invocation)
{
    const char *hint = invocation->run_is_implied
                           ? text_of(". pinshim's own commands are: %s", command_names())
                           : "";
    const char *path = program_find(*invocation->program, hint);
    const char *preload = variables_inherited_preload(), *shim = NULL;

    driver_select(invocation);
    if (!invocation->values[OPTION_NO_SHIM]) {
        shim = loadable(PART_SHIM, "libpinshim.so");
        preload = with_library(preload, shim);
        if (needs_allocator())
            preload = with_library(preload, loadable(PART_ALLOCATOR, "libpinshim-alloc.so"));
    }
    empty_old_report(invocation->values[OPTION_REPORT]);
    start(path, invocation->program, preload, shim);
}

/* The tools probe the bare driver too, so they preload the shim themselves, into their children. */
__attribute__((noreturn)) static void run_tool(const struct invocation *invocation)
{
    const char *tool =
        installation_file(PART_TOOL, text_of("pinshim-%s", commands[invocation->command].name));
    const char *junit = invocation->values[OPTION_JUNIT];
    const char *option = invocation->values[OPTION_JSON] ? "--json" : junit ? "--junit" : NULL;

    driver_select(invocation);
    unsetenv("PINSHIM_LIBRARY");
    if (!invocation->values[OPTION_NO_SHIM])
        setenv("PINSHIM_LIBRARY", loadable(PART_SHIM, "libpinshim.so"), 1);
    start(tool, (char **)(const char *[]){tool, option, junit, NULL}, variables_inherited_preload(),
          NULL);
}

__attribute__((noreturn)) static void run_demo(void)
{
    const char *show = installation_file(PART_TOOL, "show-demo");
    const char *client = installation_file(PART_TOOL, "pinshim-demo");
    const char *real = driver_find_real();

    program_become(show, (char **)(const char *[]){show, installation_launcher(), client,
                                                   real ? real : "", NULL});
}

int main(int count, char **words)
{
    struct invocation invocation = arguments_read(count, words);

    if (invocation.command == COMMAND_STATUS)
        finish(status_show(invocation.pid, invocation.values[OPTION_JSON],
                           invocation.values[OPTION_WATCH]));
    if (invocation.command == COMMAND_DEMO)
        run_demo();
    variables_set(&invocation);
    if (invocation.command == COMMAND_RUN)
        run(&invocation);
    run_tool(&invocation);
}
