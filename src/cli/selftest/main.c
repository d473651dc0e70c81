/* pinshim-selftest: runs the checks under each strategy. This process never loads the driver. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cli/child.h"
#include "cli/clock.h"
#include "cli/driver_origin.h"
#include "cli/selftest/checks.h"
#include "cli/selftest/results.h"
#include "util/output.h"

#define FIND_GPU_JOB "find-gpu"
#define HOST_ADDRESS_DETAIL "host-addresses"
#define PASS_MARK "passed in "
#define STRATEGY_TEST "the shim took this strategy"

/* The first is also what runs on the bare driver. Xavier takes under 4 MiB in one piece. */
static const struct scenario scenarios[] = {
    {"auto", 8 * MIB, BUFFER_LIKE_NUMPY, false, false},
    {"native", MIB, BUFFER_LIKE_MALLOC, true, false},
    {"merged", 2 * MIB, BUFFER_LIKE_NUMPY, true, false},
    {"chunked", 9 * MIB, BUFFER_LIKE_NUMPY, true, false},
    {"pageable", 2 * MIB, BUFFER_LIKE_MALLOC, false, true},
    {"mapped", 2 * MIB, BUFFER_LIKE_MALLOC, false, true},
    {"mirror", 256 * KIB, BUFFER_LIKE_MALLOC, false, true},
};

/* In a child */

static void describe_gpu(void)
{
    struct kernels kernels;
    struct buffer buffer = require_buffer(MIB, BUFFER_LIKE_MALLOC, 0);
    char name[128];

    require_gpu(&kernels);
    REQUIRE_CU(DeviceGetName, name, sizeof name, 0);

    bool registers = cu.MemHostRegister(buffer.words, buffer.size, 0) == CUDA_SUCCESS;
    if (registers)
        REQUIRE_CU(MemHostUnregister, buffer.words);
    printf(FIND_GPU_JOB " %d %s %s\n", registers, driver_origin(), name);
}

static void run_checks(const struct scenario *scenario, const struct check *check,
                       const struct check *end)
{
    struct check_setup setup = {.scenario = scenario};

    setup.context = require_gpu(&setup.kernels);
    REQUIRE_CU(StreamCreate, &setup.stream, CU_STREAM_NON_BLOCKING);
    for (; check < end; check++) {
        double start = clock_seconds();
        check->run(&setup);
        printf(PASS_MARK "%f\n", clock_seconds() - start);
        fflush(stdout);
    }
    REQUIRE_CU(StreamDestroy, setup.stream);
}

static const struct scenario *find_scenario(const char *strategy)
{
    for (size_t i = 0; strategy && i < COUNT_OF(scenarios); i++)
        if (strcasecmp(strategy, scenarios[i].strategy) == 0)
            return &scenarios[i];
    return NULL;
}

static int run_as_child(const char *job, const char *detail)
{
    const struct scenario *scenario = find_scenario(job);

    if (!scenario)
        describe_gpu();
    else if (strcmp(detail, HOST_ADDRESS_DETAIL) == 0)
        run_checks(scenario, &host_address_check, &host_address_check + 1);
    else
        run_checks(scenario, checks + strtoul(detail, NULL, 10), checks + check_count);
    return EXIT_SUCCESS;
}

/* In the parent */

/* False if there is no GPU to test. */
static bool find_gpu(bool *registers)
{
    struct child child;
    char origin[16] = "";
    char name[128] = "";
    char note[256];
    int accepted = 0;

    child_start(&child, &(struct child_request){.job = FIND_GPU_JOB});
    child_finish(&child);

    const char *line = strstr(child.output, FIND_GPU_JOB " ");
    if (child.outcome != CHILD_SUCCEEDED || !line ||
        sscanf(line, FIND_GPU_JOB " %d %15s %127[^\n]", &accepted, origin, name) != 3) {
        results_add("machine", "a GPU starts", FAILED, 0, child.complaint);
        results_note("'pinshim doctor' tells what to do.");
        return false;
    }
    *registers = accepted;
    snprintf(note, sizeof note, "GPU: %s.%s", name, child_has_shim() ? "" : " The shim is off.");
    results_note(note);
    driver_origin_note(origin, note, sizeof note);
    results_note(note);
    results_add("machine", "a GPU starts", PASSED, 0, "");
    return true;
}

/* Records the checks that pass, from `next` on, and returns the index of the one after them. */
static size_t run_from(const struct scenario *scenario, size_t next, struct child *child)
{
    char first[24];

    snprintf(first, sizeof first, "%zu", next);
    child_start(child, &(struct child_request){.job = scenario->strategy,
                                               .detail = first,
                                               .with_shim = child_has_shim(),
                                               .strategy = scenario->strategy});
    child_finish(child);
    for (const char *mark = child->output;
         next < check_count && (mark = strstr(mark, PASS_MARK));) {
        mark += strlen(PASS_MARK);
        results_add(scenario->strategy, checks[next++].name, PASSED, strtod(mark, NULL), "");
    }
    return next;
}

/* Checks that pass prove little if the shim did not load, or quietly took another way. */
static void judge_strategy(const struct scenario *scenario, const struct child *child)
{
    const char *route = child_alias_route(child);
    uint64_t refused = child_count(child, COUNT_refused_swaps);
    char used[64];
    char detail[640];

    child_strategies(child, used, sizeof used);

    bool right = strstr(used, scenario->strategy) != NULL;
    if (strcmp(scenario->strategy, "auto") == 0)
        right = *used != '\0';
    if (strcmp(scenario->strategy, "mirror") == 0)
        right = strcmp(used, "mapped") == 0 && strcmp(route, "none") == 0;
    if (refused)
        snprintf(
            detail, sizeof detail,
            "an alias route was proved, but %lu swaps of pages did not happen, so those ranges "
            "were mirrored. --log info tells why",
            refused);
    else if (*used)
        snprintf(detail, sizeof detail, "ranges were %s; alias route: %s", used, route);
    else
        snprintf(detail, sizeof detail, "the shim did not load. %s", child->complaint);
    results_add(scenario->strategy, STRATEGY_TEST, right && !refused ? PASSED : FAILED, 0, detail);
}

static void try_host_addresses(const struct scenario *scenario)
{
    struct child child;
    char detail[64];

    child_start(&child, &(struct child_request){.job = scenario->strategy,
                                                .detail = HOST_ADDRESS_DETAIL,
                                                .with_shim = true,
                                                .strategy = scenario->strategy});
    child_finish(&child);

    bool passed = child.outcome == CHILD_SUCCEEDED;
    const char *mark = strstr(child.output, PASS_MARK);
    snprintf(detail, sizeof detail, "%lu launches were translated",
             child_count(&child, COUNT_translated_launches));
    results_add(scenario->strategy, host_address_check.name, passed ? PASSED : FAILED,
                mark ? strtod(mark + strlen(PASS_MARK), NULL) : 0,
                passed ? detail : child.complaint);
}

/* A failure ends the child, so the checks after it get a new one; after a hang they get none. */
static void run_scenario(const struct scenario *scenario)
{
    struct child child = {.outcome = CHILD_SUCCEEDED};
    bool all_passed = true;

    for (size_t next = 0; next < check_count;) {
        if (child.outcome == CHILD_TIMED_OUT) {
            results_add(scenario->strategy, checks[next++].name, SKIPPED, 0, "a check hung");
            continue;
        }
        next = run_from(scenario, next, &child);
        if (next < check_count || child.outcome != CHILD_SUCCEEDED) {
            const char *name = next < check_count ? checks[next++].name : "the process ends";
            results_add(scenario->strategy, name, FAILED, 0, child.complaint);
            all_passed = false;
        }
    }
    if (all_passed && child_has_shim()) {
        try_host_addresses(scenario);
        judge_strategy(scenario, &child);
    }
}

static void run_scenarios(bool registers)
{
    const struct scenario *chosen = find_scenario(getenv("PINSHIM_STRATEGY"));

    if (!child_has_shim() || (chosen && chosen != scenarios)) {
        run_scenario(child_has_shim() ? chosen : scenarios);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        if (scenarios[i].needs_registration && !registers)
            results_add(scenarios[i].strategy, "all checks", SKIPPED, 0,
                        "this driver registers nothing");
        else
            run_scenario(&scenarios[i]);
    }
}

/* Standard output can carry only one format, so with "-" the TAP moves to standard error. */
static FILE *open_junit(const char *path)
{
    if (strcmp(path, "-") != 0)
        return fopen(path, output_is_stream(path, NULL) ? "ae" : "we");

    FILE *file = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
    dup2(STDERR_FILENO, STDOUT_FILENO);
    return file;
}

int main(int count, char **arguments)
{
    const char *path = count == 3 && strcmp(arguments[1], "--junit") == 0 ? arguments[2] : NULL;
    bool registers = false;

    if (count == 4 && strcmp(arguments[1], CHILD_OPTION) == 0)
        return run_as_child(arguments[2], arguments[3]);
    if (count > 1 && !path) {
        fputs("Usage: pinshim selftest [OPTIONS] [--junit FILE]\n", stderr);
        return 2;
    }

    /* Opened first, so that an interrupted run does not leave an older run's passes in place. */
    FILE *junit = path ? open_junit(path) : NULL;
    if (path && !junit)
        give_up("pinshim: cannot write to '%s': %s", path, strerror(errno));
    results_begin();
    if (find_gpu(&registers))
        run_scenarios(registers);

    bool passed = results_end();
    if (junit) {
        results_write_junit(junit);
        if (ferror(junit) || fclose(junit) != 0)
            give_up("pinshim: cannot write to '%s': %s", path, strerror(errno));
    }
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
