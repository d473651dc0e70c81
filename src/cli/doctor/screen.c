/* The facts as one screen of text. */
#include <stdlib.h>
#include <string.h>

#include "cli/buffer.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/facts.h"
#include "cli/driver_origin.h"
#include "cli/labelled.h"
#include "util/options.h"

static void show_system(void)
{
    if (fact_known("system.board") || fact_known("system.l4t"))
        print_labelled("Board", "%s, L4T %s", fact("system.board"), fact("system.l4t"));
    else
        print_labelled("Board", "no sign of a Jetson");
    print_labelled("System", "%s, Linux %s, glibc %s, %s-byte pages%s", fact("system.architecture"),
                   fact("system.kernel"), fact("system.glibc"), fact("system.page_size"),
                   fact_is("system.seccomp_filter", "true") ? ", seccomp" : "");
}

static void show_range(const char *label, const char *key)
{
    char name[64];
    char driver[32];

    snprintf(name, sizeof name, "registration.%s", key);
    if (!fact_known(name) || fact_is(name, "0"))
        snprintf(driver, sizeof driver, "%s", fact_known(name) ? "accepts" : "unknown");
    else
        snprintf(driver, sizeof driver, "refuses (%s)", fact(name));

    snprintf(name, sizeof name, "shim.%s_copies", key);
    const char *copies = fact_known(name) ? fact(name) : "not tried";
    snprintf(name, sizeof name, "shim.%s_kernel", key);
    print_labelled(label, "%-16s%-21s%s", driver, copies,
                   fact_known(name) ? fact(name) : "not tried");
}

/* Explains the words that the table has used. */
static void show_legend(void)
{
    static const char *const uses[] = {"shim.small_copies", "shim.small_kernel",
                                       "shim.large_copies", "shim.large_kernel",
                                       "shim.numpy_copies", "shim.numpy_kernel"};
    static const char *const meanings[] = {
        [STRATEGY_NATIVE] = "left to the driver",      [STRATEGY_MERGED] = "joined into one piece",
        [STRATEGY_CHUNKED] = "registered in parts",    [STRATEGY_PAGEABLE] = "only copied",
        [STRATEGY_MAPPED] = "backed by pinned memory",
    };
    char legend[256] = "";

    for (enum strategy strategy = STRATEGY_NATIVE; strategy < COUNT_OF(meanings); strategy++) {
        size_t use = 0, used = strlen(legend);
        while (use < COUNT_OF(uses) && !strstr(fact(uses[use]), strategy_name(strategy)))
            use++;
        if (use < COUNT_OF(uses))
            snprintf(legend + used, sizeof legend - used, "%s%s: %s", used ? "; " : "",
                     strategy_name(strategy), meanings[strategy]);
    }
    if (*legend)
        print_labelled("", "(%s)", legend);
}

static void show_ranges(void)
{
    print_labelled("Registering", "%-16s%-21s%s", "The driver", "Shim, for copies",
                   "Shim, for kernels");
    show_range("256 KiB", "small");
    show_range("8 MiB", "large");
    show_range("8 MiB, NumPy", "numpy");
    show_legend();
}

static const char *why_nothing_is_aliased(void)
{
    if (fact_is("threads.can_be_paused", "false"))
        return "threads cannot be paused";
    if (fact_is("alias.mremap", "works") || fact_is("alias.descriptor", "works"))
        return "--alias-route forbids it";
    if (fact_is("alias.mremap", "fails") || fact_is("alias.descriptor", "fails"))
        return "Linux refused to swap the pages";
    return "the driver's memory cannot be mapped twice";
}

static void show_sharing(void)
{
    char time[64] = "takes time";
    struct settings settings;

    options_read(&settings, NULL);
    if (fact_known("alias.mirror_microseconds"))
        snprintf(time, sizeof time, "takes %.1f ms for 8 MiB",
                 strtod(fact("alias.mirror_microseconds"), NULL) / 1e3);
    if (fact_is("threads.can_be_paused", "false"))
        print_labelled("Threads", "cannot be paused: %s.%s", fact("threads.obstacle"),
                       strstr(fact("threads.obstacle"), "seccomp filter")
                           ? " In a systemd unit, add 'SystemCallFilter=ptrace'."
                           : "");
    if (fact_is("verdict.large_buffers", "aliased"))
        print_labelled("Sharing", "The GPU shares a mapped buffer with the CPU, at full speed.");
    else if (fact_is("verdict.large_buffers", "mirrored"))
        print_labelled("Sharing",
                       "Nothing can be aliased, that is, shared with the GPU: %s. A mapped buffer "
                       "is mirrored by copying, which %s each time kernels use it, and triples its "
                       "memory. One over %s is refused (--mirror-limit).",
                       why_nothing_is_aliased(), time,
                       size_format_roughly(settings.mirror_limit).text);
}

static void show_host_addresses(void)
{
    if (fact_is("shim.host_addresses", "fails"))
        print_labelled("Host addresses", "do not work in kernels here. Use the device pointer.");
    else if (fact_known("shim.host_addresses"))
        print_labelled("Host addresses", "work in kernels%s.",
                       fact_is("shim.host_addresses", "translated") ? ": the shim translates them"
                                                                    : "");
}

static void show_pinned_memory(void)
{
    double ordinary = strtod(fact("pinned.ordinary_mb_per_s"), NULL);
    double pinned = strtod(fact("pinned.read_mb_per_s"), NULL);

    if (pinned > 0)
        print_labelled("Pinned memory",
                       "The CPU reads it at %.1f GB/s, in %.1f times the usual time.", pinned / 1e3,
                       ordinary / pinned);
}

void print_screen(const char *complaint)
{
    char note[256];

    show_system();
    if (fact_known("driver.device")) {
        print_labelled("GPU", "%s, compute %s, CUDA %s", fact("driver.device"),
                       fact("driver.compute_capability"), fact("driver.cuda"));
        putchar('\n');
        show_ranges();
        putchar('\n');
        show_sharing();
        show_host_addresses();
        show_pinned_memory();
    }
    putchar('\n');
    if (*complaint)
        print_labelled("Trouble", "%s", complaint);
    driver_origin_note(fact("driver.origin"), note, sizeof note);
    if (*note)
        print_labelled("Note", "%s", note);
    print_labelled("Verdict", "%s", fact("verdict.text"));
}
