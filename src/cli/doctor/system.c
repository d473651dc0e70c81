#include <gnu/libc-version.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/doctor/facts.h"

/* A container sees the host's files, if at all, under some folder: PINSHIM_HOST_ROOT. */
static bool read_first_line(const char *name, char *line, int size)
{
    const char *root = getenv("PINSHIM_HOST_ROOT");
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s%s", root ? root : "", name);

    FILE *file = fopen(path, "re");
    if (!file)
        return false;

    bool has_line = fgets(line, size, file) != NULL;
    fclose(file);
    if (has_line)
        line[strcspn(line, "\n")] = '\0';
    return has_line;
}

static void learn_board(void)
{
    char line[256];
    char revision[16];
    char release[32];
    int major = 0;

    if (read_first_line("/proc/device-tree/model", line, sizeof line))
        fact_set_text("system.board", line);
    if (read_first_line("/etc/nv_tegra_release", line, sizeof line) &&
        sscanf(line, "# R%d (release), REVISION: %15[0-9.]", &major, revision) == 2) {
        snprintf(release, sizeof release, "R%d.%s", major, revision);
        fact_set_text("system.l4t", release);
    }
}

static void learn_huge_pages(void)
{
    char line[256];
    char setting[16];

    if (read_first_line("/sys/kernel/mm/transparent_hugepage/enabled", line, sizeof line) &&
        strchr(line, '[') && sscanf(strchr(line, '['), "[%15[a-z]", setting) == 1)
        fact_set_text("system.huge_pages", setting);
}

void learn_system(void)
{
    struct utsname names;

    learn_board();
    if (uname(&names) == 0) {
        /* What follows the numbers is chosen by whoever built the kernel, and may name them. */
        names.release[strspn(names.release, "0123456789.")] = '\0';
        fact_set_text("system.architecture", names.machine);
        fact_set_text("system.kernel", names.release);
    }
    fact_set_text("system.glibc", gnu_get_libc_version());
    fact_set_number("system.page_size", sysconf(_SC_PAGESIZE));
    fact_set_whether("system.seccomp_filter", prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0);
    learn_huge_pages();
}
