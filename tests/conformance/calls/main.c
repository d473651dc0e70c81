/*
 * Usage: conformance [FAMILY...]
 * Makes driver calls, good and bad, on registered memory, and prints what each one answered.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "families.h"
#include "scene.h"

enum {
    FAMILY_DEADLINE_SECONDS = 240
};

static void name_driver(void)
{
    char device[128] = "", module[256] = "";
    int version = 0;
    FILE *file = fopen("/proc/driver/nvidia/version", "r");

    NEED(cu.DriverGetVersion(&version));
    NEED(cu.DeviceGetName(device, sizeof device, 0));
    printf("# %s, CUDA version %d\n", device, version);
    if (!file)
        return;
    if (fscanf(file, "%255[^(\n]", module) == 1) {
        for (size_t end = strlen(module); end && module[end - 1] == ' '; end--)
            module[end - 1] = '\0';
        printf("# %s\n", module);
    }
    fclose(file);
}

static const struct family {
    const char *name;
    void (*calls)(void);
} families[] = {
    {"driver", name_driver}, {"register", register_calls}, {"neighbour", neighbour_calls},
    {"query", query_calls},  {"linear", linear_calls},     {"strided", strided_calls},
    {"array", array_calls},  {"batch", batch_calls},       {"memset", memset_calls},
    {"memop", memop_calls},  {"order", order_calls},       {"capture", capture_calls},
    {"node", node_calls},    {"context", context_calls},
};

/* In a child, so that a crash or a spoilt context costs only that family's lines. */
static bool run_family(const struct family *family)
{
    int status = -1;

    transcript_family(family->name);
    pid_t child = fork();
    if (child == 0) {
        alarm(FAMILY_DEADLINE_SECONDS);
        scene_start();
        family->calls();
        scene_stop();
        exit(0);
    }
    if (child > 0 && waitpid(child, &status, 0) == child && status == 0)
        return true;
    answer("the process ended", "wait status %#x", (unsigned)status);
    return false;
}

static const struct family *find_family(const char *name)
{
    for (size_t i = 0; i < COUNT(families); i++)
        if (strcmp(families[i].name, name) == 0)
            return &families[i];
    fprintf(stderr, "conformance: no family '%s'; there are:", name);
    for (size_t i = 0; i < COUNT(families); i++)
        fprintf(stderr, " %s", families[i].name);
    fputc('\n', stderr);
    exit(2);
}

int main(int argc, char **argv)
{
    bool finished = true;

    for (size_t i = 0; argc == 1 && i < COUNT(families); i++)
        finished &= run_family(&families[i]);
    for (int i = 1; i < argc; i++)
        finished &= run_family(find_family(argv[i]));
    return finished ? 0 : 1;
}
