#include "cli/status/status.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/message.h"
#include "cli/status/print.h"

#define CLEAR_SCREEN "\033[H\033[2J"

static struct process process;

static bool has_shim(int pid)
{
    process_look(pid, &process);
    return process.state >= PROCESS_WITHOUT_CUDA;
}

/* It shares the memory of the process whose threads it pauses, and so has the same figures. */
static bool is_pausing_helper(void)
{
    return strcmp(process.name, "pinshim-pause") == 0;
}

static void print_process(bool json, bool is_first)
{
    if (!is_first)
        putchar(json ? ',' : '\n');
    (json ? print_as_json : print_as_text)(&process);
}

/* 0 if the text is no process ID. */
static int pid_in(const char *text)
{
    char *end;
    long pid = strtol(text, &end, 10);

    return *text >= '0' && *text <= '9' && !*end && pid <= INT_MAX ? (int)pid : 0;
}

/* The kernel decides whose they are: a user may read their own, and root everybody's. */
static void print_all(bool json)
{
    DIR *processes = opendir("/proc");
    size_t count = 0;

    if (!processes)
        fail(EXIT_FAILURE, "cannot read /proc: %m");
    for (const struct dirent *entry; (entry = readdir(processes));) {
        int pid = pid_in(entry->d_name);
        if (pid && pid != getpid() && has_shim(pid) && !is_pausing_helper())
            print_process(json, count++ == 0);
    }
    closedir(processes);
    if (!count && !json)
        puts("No process of yours has the shim.");
}

__attribute__((noreturn)) static void explain_absence(void)
{
    if (process.state == PROCESS_GONE)
        fail(EXIT_FAILURE, "there is no process %d", process.pid);
    if (process.state == PROCESS_FORBIDDEN)
        fail(EXIT_FAILURE, "no permission to look at process %d. Try again as its user, or as root",
             process.pid);
    fail(EXIT_FAILURE, "process %d does not have the shim. Start it with 'pinshim run'",
         process.pid);
}

int status_show(const char *pid_text, bool json, bool watch)
{
    int pid = pid_text ? process_of_thread(pid_in(pid_text)) : 0;

    if (pid_text && !pid)
        fail(EXIT_USAGE, "'%s' is not a process ID", pid_text);
    for (bool is_first = true;; is_first = false) {
        if (pid && !has_shim(pid)) {
            /* A process that is ending can look like one without the shim. */
            if (!is_first)
                return EXIT_SUCCESS;
            explain_absence();
        }
        if (json)
            fputs("{\"version\":1,\"processes\":[", stdout);
        else if (watch)
            fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : is_first ? "" : "\n", stdout);
        if (pid)
            print_process(json, true);
        else
            print_all(json);
        if (json)
            puts("]}");
        if (!watch || fflush(stdout) != 0)
            return EXIT_SUCCESS;
        sleep(1);
    }
}
