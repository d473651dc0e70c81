#include "shim/interpose/hooks.h"

#include "alloc/for_shim.h"
#include "os/symbols.h"
#include "report/report.h"

#include <errno.h>
#include <stdatomic.h>

static const struct hook_name names[] = {
#define HOOK_NAME(base, row, symbol, version, per_thread, types) \
    {TEXT(symbol), sizeof #base - 1, per_thread, version},
#define TEXT(symbol) #symbol
#define HOOK(base, suffix, version, form, when, types, ...) \
    FORMS(HOOK_NAME, base, suffix, version, form, types)
#define RUNTIME(name, ...) {#name, sizeof #name - 1, false, 0},
#include "shim/interpose/hooks.def"
};

const struct hook_name *hook_name(enum hook hook)
{
    return &names[hook];
}

enum hook hook_by_symbol(const char *symbol)
{
    enum hook hook = 0;

    while (hook < HOOK_COUNT && strcmp(names[hook].symbol, symbol) != 0)
        hook++;
    return hook;
}

enum hook hook_by_version(const char *base, int version, bool per_thread)
{
    size_t length = strlen(base);
    enum hook best = HOOK_COUNT;

    for (enum hook hook = 0; hook < HOOK_COUNT; hook++) {
        const struct hook_name *name = &names[hook];
        if (name->base_length == length && name->version && name->version <= version &&
            name->per_thread == per_thread && !strncmp(name->symbol, base, length) &&
            (best == HOOK_COUNT || name->version > names[best].version))
            best = hook;
    }
    return best;
}

void hooks_met_driver(void)
{
    report_met_driver();
    if (pinshim_alloc_count_in)
        pinshim_alloc_count_in(report_same_address_bytes());
}

void *hook_wrap(enum hook hook, enum hook_slot slot, void *real)
{
    if (names[hook].version) {
        hooks_met_driver();
        hook_slots[hook][slot] = real;
        return hook_entry(hook, slot);
    }

    /* Several runtimes can be loaded at once, so each gets an entry point of its own. */
    for (slot = BY_DLSYM; slot < RUNTIME_SLOTS; slot++) {
        void *taken = NULL;
        if (atomic_compare_exchange_strong(&hook_slots[hook][slot], &taken, real) || taken == real)
            return hook_entry(hook, slot);
    }
    return real;
}

void *hook_unwrap(enum hook hook, void *found)
{
    for (enum hook_slot slot = BY_DLSYM; found && slot < RUNTIME_SLOTS; slot++)
        if (found == hook_entry(hook, slot))
            return hook_slots[hook][slot];
    return found;
}

static void *find_linked(enum hook hook, const void *caller)
{
    const char *symbol = names[hook].symbol;
    struct next_symbol next = symbols_next(symbol);
    void *real = NULL;

    if (next.ambiguous && !names[hook].version) {
        real = dlsym_behind_us(symbol, caller);
        return real ? real : next.address;
    }
    /* A library's own stubs may have the name too, but only a preload goes before the driver. */
    if (!next.preloaded && names[hook].version)
        real = driver_symbol(symbol);
    if (!real)
        real = next.address;
    if (real && names[hook].version) {
        hooks_met_driver();
        hook_slots[hook][BY_LINKING] = real;
    }
    return real;
}

void *hook_linked(enum hook hook, const void *caller)
{
    int saved = errno;
    void *real = find_linked(hook, caller);

    errno = saved;
    return real;
}

void hooks_forget_linked(void)
{
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++) {
        if (hook_slots[hook][BY_LINKING])
            hook_slots[hook][BY_LINKING] = NULL;
        for (enum hook_slot slot = BY_DLSYM; !names[hook].version && slot < RUNTIME_SLOTS; slot++) {
            void *real = hook_slots[hook][slot];
            if (real && symbols_rank(real) < 0)
                hook_slots[hook][slot] = NULL;
        }
    }
}
