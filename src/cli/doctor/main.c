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
    void (*run)(const char *detail);
    /* For a probe under the shim: what it does, and the route that it forces, if any. */
    const char *use, *alias_route;
};

/* The first and the last run alone: nothing works without a device, and timing needs quiet. */
static const struct probe probes[] = {
    {"device", probe_device, NULL, NULL},
    {"registration", probe_registration, NULL, NULL},
    {"pinned_mapping", probe_pinned_mapping, NULL, NULL},
    {"pinned_mremap", probe_pinned_mremap, NULL, NULL},
    {"small_copies", probe_use, "small_copies", NULL},
    {"small_kernel", probe_use, "small_kernel", NULL},
    {"large_copies", probe_use, "large_copies", NULL},
    {"large_kernel", probe_use, "large_kernel", NULL},
    {"numpy_copies", probe_use, "numpy_copies", NULL},
    {"numpy_kernel", probe_use, "numpy_kernel", NULL},
    {"alias_by_mremap", probe_use, "large_kernel", "mremap"},
    {"alias_by_descriptor", probe_use, "large_kernel", "descriptor"},
    {"pinned_speed", probe_pinned_speed, NULL, NULL},
};

/* It may hold a path, so it goes on the screen and never into the facts. */
static char trouble[640];

static void set_fact(const char *section, const char *key, const char *text)
{
    char name[64];

    snprintf(name, sizeof name, "%s.%s", section, key);
    fact_set_text(name, text);
}

static void note_alias_route(const struct probe *probe, const struct child *child)
{
    bool used = strcmp(child_alias_route(child), probe->alias_route) == 0;
    const char *answer = used ? "works" : "unavailable";

    set_fact("alias", probe->alias_route, child->outcome == CHILD_SUCCEEDED ? answer : "fails");
}

static void note_strategy(const struct probe *probe, const struct child *child)
{
    char strategies[64];

    child_strategies(child, strategies, sizeof strategies);

    /* With no strategy in a report, the loader did not preload the shim. */
    bool works = child->outcome == CHILD_SUCCEEDED && *strategies;
    set_fact("shim", probe->use, works ? strategies : "fails");
    if (!works || !fact_known("shim.works"))
        fact_set_whether("shim.works", works);
    if (!works && !*trouble)
        snprintf(trouble, sizeof trouble, "%s: the shim did not load. %s", probe->name,
                 child->complaint);
}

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
    if (child->outcome != CHILD_SUCCEEDED && !*trouble)
        snprintf(trouble, sizeof trouble, "%s: %s", probe->name, child->complaint);
    if (probe->alias_route)
        note_alias_route(probe, child);
    else if (probe->use)
        note_strategy(probe, child);
}

static bool can_run(const struct probe *probe)
{
    return !probe->use || child_has_shim();
}

static void run_together(const struct probe *batch, size_t count)
{
    struct child children[AT_ONCE];

    for (size_t i = 0; i < count; i++) {
        struct child_request request = {
            .job = batch[i].name,
            .with_shim = batch[i].use != NULL,
            .strategy = batch[i].alias_route ? "mapped" : NULL,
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
    size_t last = LENGTH(probes) - 1;

    run_together(probes, 1);
    if (!fact_is("probes.device", "ok"))
        return;
    for (size_t first = 1; first < last; first += AT_ONCE)
        run_together(probes + first, last - first < AT_ONCE ? last - first : AT_ONCE);
    run_together(probes + last, 1);
}

static int run_as_child(const char *name)
{
    for (size_t i = 0; i < LENGTH(probes); i++)
        if (strcmp(name, probes[i].name) == 0) {
            probes[i].run(probes[i].use);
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
        print_screen(trouble);
    if (fflush(stdout) != 0 || ferror(stdout))
        give_up("pinshim: cannot write the report");
    return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
