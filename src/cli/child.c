#include "cli/child.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/require.h"

enum {
    DEADLINE_SECONDS = 25,
    KILL_SECONDS = 2,
    POLL_MICROSECONDS = 2000,
};

static uint64_t seconds_from_now(unsigned seconds)
{
    return nanoseconds() + seconds * 1000000000ULL;
}

bool child_has_shim(void)
{
    const char *library = getenv("PINSHIM_LIBRARY");

    return library && *library;
}

static void preload_shim(const struct child *child, const struct child_request *request)
{
    const char *others = getenv("LD_PRELOAD");
    char *preload = NULL;
    char report[32];

    if (asprintf(&preload, "%s %s", others ? others : "", getenv("PINSHIM_LIBRARY")) < 0)
        give_up("out of memory");
    setenv("LD_PRELOAD", preload, 1);
    free(preload);
    snprintf(report, sizeof report, "/proc/self/fd/%d", fileno(child->report_file));
    setenv("PINSHIM_REPORT", report, 1);
    if (request->strategy)
        setenv("PINSHIM_STRATEGY", request->strategy, 1);
    if (request->alias_route)
        setenv("PINSHIM_ALIAS_ROUTE", request->alias_route, 1);
    /* The tools tell what works with no option. */
    unsetenv("PINSHIM_HOST_POINTERS");
    /* That mode declines all memory but its allocator's, and the tools map their own. */
    unsetenv("PINSHIM_SAME_ADDRESS");
    unsetenv("PINSHIM_PRESET");
}

static void become_child(const struct child *child, const struct child_request *request)
{
    dup2(fileno(child->output_file), STDOUT_FILENO);
    dup2(fileno(child->error_file), STDERR_FILENO);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (request->with_shim)
        preload_shim(child, request);
    execl("/proc/self/exe", program_invocation_name, CHILD_OPTION, request->job,
          request->detail ? request->detail : "", (char *)NULL);
    give_up("cannot start %s again: %s", program_invocation_short_name, strerror(errno));
}

/* It has no name, so nothing is left behind when the tool is interrupted. */
static FILE *open_scratch_file(void)
{
    char path[PATH_MAX];
    const char *folder = getenv("TMPDIR");

    if (!folder || !*folder)
        folder = "/tmp";
    snprintf(path, sizeof path, "%s/pinshim-XXXXXX", folder);

    int descriptor = mkstemp(path);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!file)
        give_up("pinshim: cannot create a file in %s: %s. Set TMPDIR to a folder that you can "
                "write to",
                folder, strerror(errno));
    unlink(path);
    return file;
}

void child_start(struct child *child, const struct child_request *request)
{
    *child = (struct child){.deadline = seconds_from_now(DEADLINE_SECONDS)};
    child->output_file = open_scratch_file();
    child->error_file = open_scratch_file();
    child->report_file = open_scratch_file();
    /* An ignored SIGCHLD is inherited, and would hide the child's status. */
    signal(SIGCHLD, SIG_DFL);
    fflush(NULL);
    child->pid = fork();
    if (child->pid < 0)
        give_up("pinshim: cannot start a process: %s", strerror(errno));
    if (child->pid == 0)
        become_child(child, request);
}

static bool wait_until(pid_t pid, uint64_t deadline, int *status)
{
    while (waitpid(pid, status, WNOHANG) != pid) {
        if (nanoseconds() > deadline)
            return false;
        usleep(POLL_MICROSECONDS);
    }
    return true;
}

/* A child that is still answering is only slow. */
static bool wait_while_answering(const struct child *child, int *status)
{
    struct stat output;
    off_t answered = 0;

    for (uint64_t deadline = child->deadline; !wait_until(child->pid, deadline, status);
         deadline = seconds_from_now(DEADLINE_SECONDS)) {
        if (fstat(fileno(child->output_file), &output) || output.st_size == answered)
            return false;
        answered = output.st_size;
    }
    return true;
}

static void read_and_close(FILE *file, char *text, size_t size)
{
    rewind(file);
    text[fread(text, 1, size - 1, file)] = '\0';
    fclose(file);
}

/* Keeps the last line that is not the shim's log, and shows all if the user asked for the log. */
static void read_errors(struct child *child)
{
    char line[sizeof child->complaint];
    bool show = getenv("PINSHIM_LOG") != NULL;

    rewind(child->error_file);
    while (fgets(line, sizeof line, child->error_file)) {
        if (show)
            fputs(line, stderr);
        line[strcspn(line, "\n")] = '\0';
        if (*line && strncmp(line, "pinshim: ", strlen("pinshim: ")) != 0)
            memcpy(child->complaint, line, strlen(line) + 1);
    }
    fclose(child->error_file);
}

void child_finish(struct child *child)
{
    char report[TOTALS_TEXT_BYTES];
    int status = 0;
    bool ended = wait_while_answering(child, &status);

    if (!ended) {
        /* A process that is stuck in the driver may not die, so this wait has an end too. */
        kill(child->pid, SIGKILL);
        wait_until(child->pid, seconds_from_now(KILL_SECONDS), &status);
    }
    read_and_close(child->output_file, child->output, sizeof child->output);
    read_and_close(child->report_file, report, sizeof report);
    totals_from_json(report, &child->report, &(uint64_t){0});
    read_errors(child);
    if (!ended) {
        child->outcome = CHILD_TIMED_OUT;
        snprintf(child->complaint, sizeof child->complaint, "no answer in %d s", DEADLINE_SECONDS);
    } else if (WIFSIGNALED(status)) {
        child->outcome = CHILD_CRASHED;
        snprintf(child->complaint, sizeof child->complaint, "ended by signal %d (%s)",
                 WTERMSIG(status), strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) != 0) {
        child->outcome = CHILD_FAILED;
        if (!*child->complaint)
            snprintf(child->complaint, sizeof child->complaint, "ended with status %d",
                     WEXITSTATUS(status));
    }
}

void child_strategies(const struct child *child, char *text, size_t size)
{
    *text = '\0';
    for (enum strategy strategy = 0; strategy < STRATEGY_COUNT; strategy++) {
        size_t used = strlen(text);
        if (child->report.sums.strategies[strategy].registrations)
            snprintf(text + used, size - used, "%s%s", used ? " and " : "",
                     strategy_name(strategy));
    }
}

const char *child_alias_route(const struct child *child)
{
    bool aliased = child_count(child, COUNT_aliased_bytes) && child->report.route != ROUTE_AUTO;

    return alias_route_name(aliased ? child->report.route : ROUTE_NONE);
}
