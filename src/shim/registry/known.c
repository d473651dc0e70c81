#include "shim/registry/known.h"

#include "os/symbols.h"
#include "shim/gpu/abi.h"
#include "util/log.h"

static const struct program {
    enum preset preset;
    const char *name;
    const char *library; /* how its file's name starts */
    const char *symbol;  /* shows it where it is linked into something else */
    bool passes_host_addresses;
    unsigned copies_shared; /* the flags with which it registers such memory */
    const char *effect;
} programs[] = {
    {PRESET_LEGION, "Legion's Realm", "librealm", "_ZN5Realm7Runtime4initEPiPPPc", true,
     CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP,
     "host addresses are translated, and shared memory is left for it to copy"},
};

static bool is_running(const struct program *program)
{
    if (settings()->preset != PRESET_AUTO)
        return settings()->preset == program->preset;
    return symbols_has_library(program->library) || symbols_in_library("", program->symbol);
}

static const struct program *known_program(void)
{
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        if (is_running(&programs[i])) {
            LOG_ONCE(LOG_INFO, "known program, %s: %s, unless an option says otherwise",
                     programs[i].name, programs[i].effect);
            return &programs[i];
        }
    }
    return NULL;
}

bool known_program_passes_host_addresses(void)
{
    const struct program *program = settings()->chose_host_pointers ? NULL : known_program();

    return program && program->passes_host_addresses;
}

bool known_program_copies_shared(unsigned flags)
{
    const struct program *program = settings()->chose_mirrors ? NULL : known_program();

    return program && program->copies_shared && flags == program->copies_shared;
}
