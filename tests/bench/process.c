/* The operations that measure a process: its start, its dlsym and its memory. */
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/clock.h"
#include "subject.h"

/* The child inherits this process's preload. */
static double time_start(struct subject *subject, long count)
{
    char program[] = "/bin/true";
    char *arguments[] = {program, NULL};
    double start = clock_seconds();

    (void)subject;
    for (long i = 0; i < count; i++) {
        pid_t child = 0;
        int status = 0;
        if (posix_spawn(&child, program, NULL, NULL, arguments, environ) != 0 ||
            waitpid(child, &status, 0) != child || status != 0)
            give_up("%s failed", program);
    }
    return (clock_seconds() - start) / (double)count;
}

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

    for (long i = 0; i < count; i++)
        subject_keep_another(subject);
    return (mapped_bytes("Pss:", true) - before) / (double)count;
}

const struct operation process_operations[] = {
    {"start", time_start},          {"dlsym", time_dlsym}, {"private-memory", private_memory},
    {"range-memory", range_memory}, {NULL, NULL},
};
