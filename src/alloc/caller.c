#include "alloc/caller.h"

#include "os/symbols.h"

#include <execinfo.h>
#include <string.h>

enum {
    MAX_FRAMES = 128,
};

/* Beginnings of file names. With one of these anywhere on the stack, the thread is on its errand:
 * a driver call, a host callback, a hook, or a library's constructor. */
static const char *const lock_holders[] = {
    "libcuda.so",    "libcuda-", "libnvidia-", "libnvrm", "libnvos",
    "libpinshim.so", "ld-linux", "ld-2.",      NULL,
};

/* These lie under every stack, so only their own calls count. */
static const char *const runtimes[] = {
    "libc.so", "libc-2.", "libpthread", "libdl", "libgcc_s.so", NULL,
};

static bool lies_in(const void *address, const char *const *names)
{
    const char *file = symbols_file(address);

    while (*names && strncmp(file, *names, strlen(*names)) != 0)
        names++;
    return *names != NULL;
}

void caller_prepare(void)
{
    void *frame;
    backtrace(&frame, 1);
}

bool caller_is_program(const void *return_address)
{
    /* The unwinder allocates under its own lock, so the direct caller is ruled out first. */
    if (lies_in(return_address, runtimes) || lies_in(return_address, lock_holders))
        return false;

    void *frames[MAX_FRAMES];
    symbols_walk_begins();
    int count = backtrace(frames, MAX_FRAMES);
    symbols_walk_ends();
    while (count > 0 && !lies_in(frames[count - 1], lock_holders))
        count--;
    return count == 0;
}
