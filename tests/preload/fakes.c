#include "fakes.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

const char *fake_path(const char *name)
{
    static char path[2 * PATH_MAX];
    char program[PATH_MAX] = "";
    EXPECT(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    snprintf(path, sizeof path, "%s/fake/%s", dirname(program), name);
    return path;
}

void *fake_open(const char *name, int flags)
{
    void *library = dlopen(fake_path(name), RTLD_NOW | flags);
    if (!library)
        FAIL("%s", dlerror());
    return library;
}

void *symbol(void *library, const char *name)
{
    void *found = dlsym(library, name);
    if (!found)
        FAIL("dlsym found no %s", name);
    return found;
}
