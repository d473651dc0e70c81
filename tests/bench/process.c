/* The operations that measure a process: its dlsym and its memory. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "cli/clock.h"
#include "subject.h"

/* Names of several lengths; one begins as the driver's do. */
static double time_dlsym(struct subject *subject, long count)
{
    static const char *const names[] = {"malloc", "cuserid", "posix_spawn_file_actions_init",
                                        "getenv"};
    enum {
        NAMES = sizeof names / sizeof names[0]
    };
    void *library = dlopen("libc.so.6", RTLD_NOW);
    void *expected[NAMES];

    (void)subject;
    for (size_t i = 0; i < NAMES; i++)
        if (!library || !(expected[i] = dlsym(library, names[i])))
            give_up("cannot find %s in libc", names[i]);

    double start = clock_seconds();
    for (long i = 0; i < count; i++)
        if (dlsym(library, names[i % NAMES]) != expected[i % NAMES])
            give_up("dlsym changed its answer for %s", names[i % NAMES]);

    double total = clock_seconds() - start;
    dlclose(library);
    return total / (double)count;
}

/* The sum of one field of /proc/self/smaps, in bytes. */
static double mapped_bytes(const char *field, bool writable_only)
{
    FILE *smaps = fopen("/proc/self/smaps", "re");
    char line[4352];
    char permissions[5] = "";
    double total = 0;

    if (!smaps)
        give_up("cannot read /proc/self/smaps");
    while (fgets(line, sizeof line, smaps)) {
        unsigned long kib = 0;
        if (sscanf(line, "%*x-%*x %4s", permissions) == 1)
            continue;
        if (strncmp(line, field, strlen(field)) == 0 &&
            sscanf(line + strlen(field), "%lu", &kib) == 1 &&
            (!writable_only || permissions[1] == 'w'))
            total += (double)(kib * KIB);
    }
    fclose(smaps);
    return total;
}

/* Not Private_Dirty, which also counts a freshly built library that is not on the disk yet. */
static double private_memory(struct subject *subject, long count)
{
    (void)subject;
    (void)count;
    return mapped_bytes("Anonymous:", false);
}

/* What one more mapped range adds. Pss counts a page once, however often it is mapped here. */
static double range_memory(struct subject *subject, long count)
{
    double before = mapped_bytes("Pss:", true);

    for (long i = 0; i < count; i++) {
        struct buffer kept = require_buffer(subject->ranges->size, BUFFER_LIKE_MALLOC, 0);
        REQUIRE_CU(MemHostRegister, kept.words, kept.size, CU_MEMHOSTREGISTER_DEVICEMAP);

        CUdeviceptr device = require_device_pointer(kept.words);
        REQUIRE_LAUNCH(gpu.kernels.add_u32, gpu.stream, device, device, buffer_count(&kept), 1);
        REQUIRE_CU(StreamSynchronize, gpu.stream);
        require_pattern(&kept, 1, "in a further range");
    }
    return (mapped_bytes("Pss:", true) - before) / (double)count;
}

const struct operation process_operations[] = {
    {"dlsym", time_dlsym},
    {"private-memory", private_memory},
    {"range-memory", range_memory},
    {NULL, NULL},
};
