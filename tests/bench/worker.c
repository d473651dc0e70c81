/*
 * pinshim-bench: one side of a comparison. scripts/bench starts several, with and without the
 * shim, and has them take turns. Each line on stdin gets one line in reply:
 *
 *   describe                         "gpu INTEGRATED REGISTERS VERSION NAME", or "none WHY"
 *   open ACCESS SHAPE BYTES RANGES   "ok", or "refused CODE"; once
 *   run OPERATION COUNT              any QUANTITY=NUMBER, then seconds for one repetition, or bytes
 *
 * Wrong data or a failed call ends the process, with the reason on stderr.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/basics.h"
#include "subject.h"

static const char *const access_names[] = {
    [ACCESS_NONE] = "none",       [ACCESS_REGISTERED] = "registered", [ACCESS_MAPPED] = "mapped",
    [ACCESS_UNASKED] = "unasked", [ACCESS_STAGED] = "staged",         [ACCESS_PINNED] = "pinned",
};
static const char *const shape_names[] = {
    [SHAPE_PAGES] = "pages", [SHAPE_MALLOC] = "malloc", [SHAPE_EDGES] = "edges",
    [SHAPE_NUMPY] = "numpy", [SHAPE_SHARED] = "shared",
};

static struct subject subject;

static int index_of(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return (int)i;
    give_up("unknown word '%s'", name);
}

static const struct operation *find_operation(const char *name)
{
    const struct operation *lists[] = {data_operations, call_operations, live_operations,
                                       registration_operations, process_operations};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct operation *operation = lists[i]; operation->name; operation++)
            if (strcmp(name, operation->name) == 0)
                return operation;
    give_up("unknown operation '%s'", name);
}

static void describe(void)
{
    char name[128];
    int version = 0;
    CUresult result = client_start(NULL);

    if (result != CUDA_SUCCESS) {
        printf("none %s\n", client_load() ? client_error_name(result) : client_load_error());
        return;
    }

    bool registers = subject_open(&subject, ACCESS_MAPPED, SHAPE_PAGES, MIB, 1) == CUDA_SUCCESS;
    REQUIRE_CU(DeviceGetName, name, sizeof name, 0);
    REQUIRE_CU(DriverGetVersion, &version);
    printf("gpu %d %d %d %s\n", client_attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) == 1, registers,
           version, name);
}

static void open_subject(const char *access, const char *shape, size_t size, size_t ranges)
{
    if (size < sizeof(uint32_t) || ranges == 0)
        give_up("a subject needs at least one range of one word");

    CUresult result =
        subject_open(&subject, index_of(access, access_names, COUNT_OF(access_names)),
                     index_of(shape, shape_names, COUNT_OF(shape_names)), size, ranges);
    if (result == CUDA_SUCCESS)
        puts("ok");
    else
        printf("refused %d\n", result);
}

/*
 * Cores differ in speed, above all in a virtual machine, so every side starts its turn on the same
 * one. It is not held there, because the threads that it starts would be too.
 */
static void move_to_common_core(void)
{
    cpu_set_t allowed;
    cpu_set_t last;
    int core = CPU_SETSIZE - 1;

    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    while (core > 0 && !CPU_ISSET(core, &allowed))
        core--;
    CPU_ZERO(&last);
    CPU_SET(core, &last);
    sched_setaffinity(0, sizeof last, &last);
    sched_setaffinity(0, sizeof allowed, &allowed);
}

static void obey(const char *line)
{
    char word[32];
    char shape[32];
    size_t size = 0;
    size_t ranges = 0;
    long count = 0;

    if (strcmp(line, "describe") == 0) {
        describe();
    } else if (sscanf(line, "open %31s %31s %zu %zu", word, shape, &size, &ranges) == 4) {
        open_subject(word, shape, size, ranges);
    } else if (sscanf(line, "run %31s %ld", word, &count) == 2 && count > 0) {
        move_to_common_core();
        printf("%.9g\n", find_operation(word)->run(&subject, count));
    } else {
        give_up("cannot understand '%s'. This program is meant to be run by scripts/bench", line);
    }
}

int main(void)
{
    char line[256];

    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        obey(line);
        fflush(stdout);
    }
    subject_close(&subject);
    return EXIT_SUCCESS;
}
