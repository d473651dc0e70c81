/* pinshim-doctor: which probes run, and in what order. This process never loads the driver. */
#include <stdlib.h>
#include <string.h>

#include "cli/child.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/facts.h"
#include "cli/require.h"

/* Each child holds a context, and a Nano has little memory. */
enum {
    AT_ONCE = 3
};

struct probe {
    const char *name;
    void (*run)(const char *name);
    /* For a probe under the shim: takes facts from the shim's report. */
    void (*note)(const struct probe *probe, const struct child *child);
    const char *strategy, *alias_route;
};

/* It may hold a path, so it goes on the screen and never into the facts. */
static char first_complaint[640];

static void set_fact(const char *section, const char *key, const char *text)
{
    char name[64];

    snprintf(name, sizeof name, "%s.%s", section, key);
    fact_set_text(name, text);
}

/* "works" needs pages that were really swapped. A route that was only proved "fails". */
static void note_alias_route(const struct probe *probe, const struct child *child)
{
    bool used = strcmp(child_alias_route(child), probe->alias_route) == 0;
    bool failed = child->outcome != CHILD_SUCCEEDED || child_count(child, COUNT_refused_swaps);

    set_fact("alias", probe->alias_route, failed ? "fails" : used ? "works" : "unavailable");
}

/* This probe leaves the route to the shim and to the user's options, as a program's run does. */
static void note_alias(const struct probe *probe, const struct child *child)
{
    (void)probe;
    if (child->outcome == CHILD_SUCCEEDED && child->report.sums.processes)
        fact_set_text("verdict.large_buffers",
                      child_count(child, COUNT_aliased_bytes) ? "aliased" : "mirrored");
}

static void note_strategy(const struct probe *probe, const struct child *child)
{
    char strategies[64];

    child_strategies(child, strategies, sizeof strategies);

    /* With no strategy in a report, the loader did not preload the shim. */
    bool works = child->outcome == CHILD_SUCCEEDED && *strategies;
    set_fact("shim", probe->name, works ? strategies : "fails");
    if (!works || !fact_known("shim.works"))
        fact_set_whether("shim.works", works);
    if (!works && !*first_complaint)
        snprintf(first_complaint, sizeof first_complaint, "%s: the shim did not load. %s",
                 probe->name, child->complaint);
}

static void note_host_address(const struct probe *probe, const struct child *child)
{
    const char *success = child_count(child, COUNT_translated_launches) ? "translated" : "same";

    set_fact("shim", probe->name, child->outcome == CHILD_SUCCEEDED ? success : "fails");
}

/* The first and the last two run alone: nothing works without a device, and timing needs quiet. */
static const struct probe probes[] = {
    {.name = "device", .run = probe_device},
    {.name = "registration", .run = probe_registration},
    {.name = "pinned_mapping", .run = probe_pinned_mapping},
    {.name = "pinned_mremap", .run = probe_pinned_mremap},
    {.name = "pause", .run = probe_pause},
    {"small_copies", probe_use, .note = note_strategy},
    {"small_kernel", probe_use, .note = note_strategy},
    {"large_copies", probe_use, .note = note_strategy},
    {"large_kernel", probe_use, .note = note_strategy},
    {"numpy_copies", probe_use, .note = note_strategy},
    {"numpy_kernel", probe_use, .note = note_strategy},
    {"alias", probe_alias, note_alias, .strategy = "mapped"},
    {"alias_by_mremap", probe_alias, note_alias_route, "mapped", .alias_route = "mremap"},
    {"alias_by_descriptor", probe_alias, note_alias_route, "mapped", .alias_route = "descriptor"},
    {"host_addresses", probe_host_address, .note = note_host_address},
    {.name = "pinned_speed", .run = probe_pinned_speed},
    {.name = "mirror_cost", .run = probe_mirror_cost, .strategy = "mirror"},
};

static void finish_probe(const struct probe *probe, struct child *child)
{
    static const char *const outcomes[] = {
        [CHILD_SUCCEEDED] = "ok",
        [CHILD_FAILED] = "failed",
        [CHILD_CRASHED] = "crashed",
        [CHILD_TIMED_OUT] = "timed out",
    };

    child_finish(child);
    facts_read(child->output);
    set_fact("probes", probe->name, outcomes[child->outcome]);
    if (child->outcome != CHILD_SUCCEEDED && !*first_complaint)
        snprintf(first_complaint, sizeof first_complaint, "%s: %s", probe->name, child->complaint);
    if (probe->note)
        probe->note(probe, child);
}

static bool needs_shim(const struct probe *probe)
{
    return probe->note || probe->strategy;
}

static bool can_run(const struct probe *probe)
{
    return !needs_shim(probe) || child_has_shim();
}

static void run_together(const struct probe *batch, size_t count)
{
    struct child children[AT_ONCE];

    for (size_t i = 0; i < count; i++) {
        struct child_request request = {
            .job = batch[i].name,
            .with_shim = needs_shim(&batch[i]),
            .strategy = batch[i].strategy,
            .alias_route = batch[i].alias_route,
        };
        if (can_run(&batch[i]))
            child_start(&children[i], &request);
    }
    for (size_t i = 0; i < count; i++)
        if (can_run(&batch[i]))
            finish_probe(&batch[i], &children[i]);
}

static void run_probes(void)
{
    size_t timed = COUNT_OF(probes) - 2;

    run_together(probes, 1);
    if (!fact_is("probes.device", "ok"))
        return;
    for (size_t first = 1; first < timed; first += AT_ONCE)
        run_together(probes + first, min_size(timed - first, AT_ONCE));
    run_together(probes + timed, 1);
    if (fact_is("verdict.large_buffers", "mirrored"))
        run_together(probes + timed + 1, 1);
}

static int run_as_child(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        if (strcmp(name, probes[i].name) == 0) {
            probes[i].run(name);
            return EXIT_SUCCESS;
        }
    give_up("pinshim: there is no probe '%s'", name);
}

int main(int count, char **arguments)
{
    bool json = count == 2 && strcmp(arguments[1], "--json") == 0;

    if (count == 4 && strcmp(arguments[1], CHILD_OPTION) == 0)
        return run_as_child(arguments[2]);
    if (count > 1 && !json) {
        fputs("Usage: pinshim doctor [OPTIONS] [--json]\n", stderr);
        return 2;
    }
    learn_system();
    run_probes();

    bool healthy = reach_verdict();
    if (json)
        facts_print_json();
    else
        print_screen(first_complaint);
    if (fflush(stdout) != 0 || ferror(stdout))
        give_up("pinshim: cannot write the report");
    return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
