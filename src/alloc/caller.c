#include "alloc/caller.h"

#include <execinfo.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

enum {
    MAX_FRAMES = 128,
};

/* Beginnings of file names. With one of these anywhere on the stack, the thread is on its errand:
 * a driver call, a host callback, a hook, or a library's constructor. */
static const char *const lock_holders[] = {
    "libcuda.so",    "libcuda-real.so", "libnvidia-", "libnvrm", "libnvos",
    "libpinshim.so", "ld-linux",        "ld-2.",      NULL,
};

/* These lie under every stack, so only their own calls count. */
static const char *const runtimes[] = {
    "libc.so", "libc-2.", "libpthread", "libdl", "libgcc_s.so", NULL,
};

static const char *const drivers[] = {"libcuda.so", NULL};

struct search {
    const char *const *names;
    const void *const *addresses; /* NULL: it is enough that the module is loaded */
    int count;
};

static bool is_named(const char *path, const char *const *names)
{
    const char *slash = strrchr(path, '/');
    const char *file = slash ? slash + 1 : path;
    while (*names && strncmp(file, *names, strlen(*names)) != 0)
        names++;
    return *names != NULL;
}

static bool module_holds(const struct dl_phdr_info *module, const void *address)
{
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t offset = (uintptr_t)address - module->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
            return true;
    }
    return false;
}

static int visit(struct dl_phdr_info *module, size_t size, void *argument)
{
    const struct search *search = argument;
    (void)size;
    if (!is_named(module->dlpi_name, search->names))
        return 0;
    for (int i = 0; i < search->count; i++)
        if (module_holds(module, search->addresses[i]))
            return 1;
    return search->addresses == NULL;
}

static bool any_lies_in(const char *const *names, const void *const *addresses, int count)
{
    return dl_iterate_phdr(visit, &(struct search){names, addresses, count}) != 0;
}

void caller_prepare(void)
{
    void *frame;
    backtrace(&frame, 1);
}

bool caller_is_program(const void *return_address)
{
    /* The unwinder allocates under its own lock, so the direct caller is ruled out first. */
    if (any_lies_in(runtimes, &return_address, 1) || any_lies_in(lock_holders, &return_address, 1))
        return false;

    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES);
    return !any_lies_in(lock_holders, (const void *const *)frames, count);
}

bool caller_sees_driver(void)
{
    return any_lies_in(drivers, NULL, 0);
}
