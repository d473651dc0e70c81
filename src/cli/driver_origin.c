#include "cli/driver_origin.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "cli/client.h"

const char *driver_origin(void)
{
    /* A model loads the real driver under this second name. */
    void *beneath = dlopen("libcuda-real.so.1", RTLD_LAZY | RTLD_NOLOAD);

    if (beneath) {
        dlclose(beneath);
        return "model";
    }
    return dlsym(client_handle(), "pinshim_board_count") ? "simulator" : "real";
}

const char *driver_modelled_board(void)
{
    const char *board = getenv("PINSHIM_BOARD");

    return board && *board ? board : "desktop";
}

void driver_origin_note(const char *origin, char *text, size_t size)
{
    *text = '\0';
    if (strcmp(origin, "model") == 0)
        snprintf(text, size,
                 "These answers come from the model '%s' over this machine's GPU, not "
                 "from that board.",
                 driver_modelled_board());
    else if (strcmp(origin, "simulator") == 0)
        snprintf(text, size,
                 "These answers come from the simulated driver as '%s', not from any "
                 "GPU.",
                 driver_modelled_board());
}
