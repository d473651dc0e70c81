#include "shim/interpose/deepbind.h"

#include "os/symbols.h"
#include "shim/interpose/hooks.h"
#include "util/log.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_bool watching, served;
static atomic_ullong loads_seen;

struct bypasses {
    void *dlsym;
    void *calls[HOOK_COUNT];
    char culprit[256];
};

/* The driver and its helpers are bound as deeply as the library that loads them. */
static bool is_part_of_the_driver(const char *file)
{
    return strstr(file, "/libcuda.so") || strstr(file, "/libcuda-") || strstr(file, "/libnvidia-");
}

static bool is_bypass(const struct import *import, const struct bypasses *bypasses)
{
    /* A runtime links no driver. It looks the calls up, and has the library's name for that. */
    if (import->target == bypasses->dlsym)
        return !is_part_of_the_driver(import->file) &&
               symbols_importer_has_text(import, DRIVER_LIBRARY);
    if (strncmp(import->name, "cu", 2) != 0)
        return false;

    enum hook hook = hook_by_symbol(import->name);
    return hook != HOOK_COUNT && import->target == bypasses->calls[hook];
}

static bool note_if_bypass(const struct import *import, void *data)
{
    struct bypasses *bypasses = data;

    return is_bypass(import, bypasses) &&
           snprintf(bypasses->culprit, sizeof bypasses->culprit, "%s", import->file) >= 0;
}

static void look(void)
{
    struct bypasses bypasses = {.dlsym = symbols_in_library("libdl.so", "dlsym")};

    if (!bypasses.dlsym)
        bypasses.dlsym = symbols_in_library("libc.so", "dlsym");
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++)
        if (hook_name(hook)->version)
            bypasses.calls[hook] = driver_symbol(hook_name(hook)->symbol);
    if (symbols_any_import(note_if_bypass, &bypasses) && atomic_exchange(&watching, false))
        log_line(LOG_WARN,
                 "%s reaches the driver directly, as a library opened with RTLD_DEEPBIND does: its "
                 "registrations are not rescued, and its work on the program's ranges can give "
                 "wrong data (use pinshim run --proxy)",
                 bypasses.culprit);
}

void deepbind_look(void)
{
    int saved = errno;

    if (watching && !served && driver_symbol("cuInit"))
        look();
    errno = saved;
}

void deepbind_look_if_new(void)
{
    unsigned long long loads = watching ? symbols_loads() : 0;

    if (loads && atomic_exchange(&loads_seen, loads) != loads)
        deepbind_look();
}

void deepbind_watch(void)
{
    watching = true;
    atexit(deepbind_look);
}

void deepbind_is_served(void)
{
    served = true;
}
