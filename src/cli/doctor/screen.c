/* The facts as one screen of text. */
#include <stdlib.h>
#include <string.h>

#include "cli/buffer.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/facts.h"
#include "cli/labelled.h"
#include "cli/origin.h"

static const char *yes_or_no(const char *name)
{
    if (!fact_known(name))
        return "unknown";
    return fact_is(name, "0") || fact_is(name, "false") ? "no" : "yes";
}

static void show_system(void)
{
    if (fact_known("system.board") || fact_known("system.l4t"))
        print_labelled("Board", "%s, L4T %s", fact("system.board"), fact("system.l4t"));
    else
        print_labelled("Board", "no sign of a Jetson");
    print_labelled("System", "%s, Linux %s, glibc %s, %s-byte pages", fact("system.architecture"),
                   fact("system.kernel"), fact("system.glibc"), fact("system.page_size"));
}

static void show_device(void)
{
    print_labelled("GPU", "%s, compute %s, CUDA %s", fact("driver.device"),
                   fact("driver.compute_capability"), fact("driver.cuda"));
    print_labelled("Attributes", "registration (99): %s, host pointers in kernels (91): %s,",
                   yes_or_no("attributes.host_register_supported"),
                   yes_or_no("attributes.can_use_host_pointer"));
    print_labelled("", "pageable access (88): %s, integrated (18): %s",
                   yes_or_no("attributes.pageable_memory_access"),
                   yes_or_no("attributes.integrated"));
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

static void show_ranges(void)
{
    print_labelled("Range", "%-16s%-21s%s", "The driver", "Shim, for copies", "Shim, for kernels");
    show_range("256 KiB", "small");
    show_range("8 MiB", "large");
    show_range("8 MiB, NumPy", "numpy");
}

static void show_pinned_memory(void)
{
    double ordinary = strtod(fact("pinned.ordinary_mb_per_s"), NULL);
    double pinned = strtod(fact("pinned.read_mb_per_s"), NULL);

    if (fact_known("alias.mremap"))
        print_labelled("Alias routes", "mremap: %s, descriptor: %s", fact("alias.mremap"),
                       fact("alias.descriptor"));
    if (fact_is("alias.mremap", "unavailable") && fact_is("alias.descriptor", "unavailable"))
        print_labelled("", "A mapped range is mirrored whole, which costs time at each launch.");
    if (pinned > 0)
        print_labelled("Pinned memory",
                       "the CPU reads it at %.1f GB/s, in %.1f times the usual time", pinned / 1e3,
                       ordinary / pinned);
}

void print_screen(const char *trouble)
{
    char caveat[256];

    show_system();
    if (fact_known("driver.device")) {
        show_device();
        putchar('\n');
        show_ranges();
        putchar('\n');
        show_pinned_memory();
    }
    putchar('\n');
    if (*trouble)
        print_labelled("Trouble", "%s", trouble);
    origin_caveat(fact("driver.origin"), caveat, sizeof caveat);
    if (*caveat)
        print_labelled("Note", "%s", caveat);
    print_labelled("Verdict", "%s", fact("verdict.text"));
}
