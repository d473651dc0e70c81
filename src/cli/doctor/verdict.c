#include <stdio.h>
#include <string.h>

#include "cli/child.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/facts.h"

static bool refused(const char *name)
{
    return fact_known(name) && !fact_is(name, "0");
}

/* Names the driver's limit, and returns it in words; NULL if it has none. */
static const char *find_limit(void)
{
    bool by_size = refused("registration.large");
    bool by_vmas =
        refused("registration.small_in_two_vmas") || (!by_size && refused("registration.numpy"));
    const char *name = "none";
    const char *words = NULL;

    if (refused("registration.small"))
        name = "everything", words = "every registration";
    else if (by_size && by_vmas)
        name = "size-and-vmas",
        words = "large buffers, and those that Linux keeps in several pieces";
    else if (by_size)
        name = "size", words = "large buffers";
    else if (by_vmas)
        name = "vmas",
        words = "buffers that Linux keeps in several pieces, as it does NumPy's large arrays";
    fact_set_text("verdict.limit", name);
    return words;
}

static void conclude(const char *code, const char *text)
{
    fact_set_text("verdict.code", code);
    fact_set_text("verdict.text", text);
}

static bool driver_answered(void)
{
    if (fact_is("driver.found", "false"))
        conclude("no-driver",
                 "No CUDA driver: libcuda.so.1 did not load. On a Jetson, install JetPack; in a "
                 "container, use '--runtime nvidia'. To try pinshim with no GPU, run 'pinshim "
                 "doctor --board nano'.");
    else if (refused("driver.start_result"))
        conclude("no-gpu",
                 "The CUDA driver is there, but no GPU starts. Check that this user is in the "
                 "group 'video', that CUDA_VISIBLE_DEVICES hides nothing, and that a container "
                 "has '--runtime nvidia'.");
    else if (!fact_is("probes.device", "ok") || !fact_is("probes.registration", "ok"))
        conclude("unknown", "The driver failed under a probe, without the shim, so there is no "
                            "verdict. Please attach 'pinshim doctor --json' to a bug report.");
    return !fact_known("verdict.code");
}

static bool translates_accepted_ranges(void)
{
    return fact_is("shim.host_addresses", "translated") && fact_is("registration.small", "0") &&
           fact_is("registration.same_address", "false");
}

static void conclude_needed(const char *limit)
{
    /* Where the driver pins the program's own pages, no alias is missed. */
    bool slow =
        fact_is("verdict.large_buffers", "mirrored") && strstr(fact("shim.large_kernel"), "mapped");
    char text[512];

    snprintf(text, sizeof text, "pinshim is needed here%s. The driver refuses %s. %s",
             slow               ? ". It gives the right data, but slowly: nothing can be aliased"
             : child_has_shim() ? ", and it works"
                                : "",
             limit,
             child_has_shim() ? "Start your program with 'pinshim run -- COMMAND'."
                              : "The shim itself was not tried.");
    conclude(child_has_shim() ? "needed" : "needed-untried", text);
}

bool reach_verdict(void)
{
    if (!driver_answered())
        return false;

    const char *limit = find_limit();
    if (fact_is("shim.works", "false")) {
        conclude("shim-fails", "The shim failed here, so do not rely on it. 'pinshim selftest "
                               "--log info' tells more. Please attach 'pinshim doctor --json' to a "
                               "bug report.");
        return false;
    }
    if (limit)
        conclude_needed(limit);
    else if (translates_accepted_ranges())
        conclude("not-needed", "pinshim is not needed here to register memory: the driver took "
                               "every buffer. Only a program that gives kernels host addresses "
                               "needs it.");
    else
        conclude("not-needed", "pinshim is not needed here: the driver registered every range.");
    return true;
}
