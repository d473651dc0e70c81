#include "alloc/caller.h"

#include "os/symbols.h"

#include <execinfo.h>
#include <link.h>
#include <string.h>

enum {
    MAX_FRAMES = 128,
    MAX_RUNTIME_SEGMENTS = 16,
};

/*
 * Beginnings of file names. With one of these anywhere on the stack, the thread is in a driver
 * call, a host callback, a hook or a constructor, and may hold a lock that pinning would need.
 */
static const char *const lock_holders[] = {
    "libcuda.so",    "libcuda-", "libnvidia-", "libnvrm", "libnvos",
    "libpinshim.so", "ld-linux", "ld-2.",      NULL,
};

/*
 * These allocate under locks that a fork or the unwinder needs, so their calls must be known with
 * no wait. They are loaded from the start, and stay. Since libc lies under every stack, only their
 * own calls count.
 */
static const char *const runtimes[] = {
    "libc.so",       "libc-2.",  "libpthread", "libdl", "libgcc_s.so",
    "libpinshim.so", "ld-linux", "ld-2.",      NULL,
};

static struct {
    uintptr_t start, size;
} runtime_code[MAX_RUNTIME_SEGMENTS];
static size_t runtime_segments;

static bool is_among(const char *file, const char *const *names)
{
    while (*names && strncmp(file, *names, strlen(*names)) != 0)
        names++;
    return *names != NULL;
}

static int note_if_runtime(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (!is_among(basename(object->dlpi_name), runtimes))
        return 0;
    for (int i = 0; i < object->dlpi_phnum && runtime_segments < MAX_RUNTIME_SEGMENTS; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        runtime_code[runtime_segments].start = object->dlpi_addr + segment->p_vaddr;
        runtime_code[runtime_segments++].size = segment->p_memsz;
    }
    return 0;
}

void caller_prepare(void)
{
    void *frame;

    backtrace(&frame, 1);
    dl_iterate_phdr(note_if_runtime, NULL);
}

bool caller_is_runtime(const void *return_address)
{
    for (size_t i = 0; i < runtime_segments; i++)
        if ((uintptr_t)return_address - runtime_code[i].start < runtime_code[i].size)
            return true;
    return false;
}

bool caller_may_hold_locks(void)
{
    void *frames[MAX_FRAMES];

    symbols_walk_begins();
    int count = backtrace(frames, MAX_FRAMES);
    symbols_walk_ends();
    while (count > 0 && !is_among(symbols_file(frames[count - 1]), lock_holders))
        count--;
    return count > 0;
}
