#include "cli/launcher/installation.h"

#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "cli/launcher/message.h"

static const struct {
    const char *in_build, *in_libdir;
} folders[] = {
    [PART_SHIM] = {"src", ""},
    [PART_ALLOCATOR] = {"src/alloc", "/pinshim"},
    [PART_BOARD] = {"src/board", "/pinshim"},
    [PART_TOOL] = {"src/cli", "/pinshim"},
};

/* Not /proc/self/exe: a container or a chroot may have no /proc. */
const char *installation_launcher(void)
{
    const char *started_as = (const char *)getauxval(AT_EXECFN);
    const char *path = realpath(started_as, NULL);

    if (!path)
        fail(EXIT_INSTALLATION, "cannot resolve its own path, '%s': %m", started_as);
    return path;
}

static const char *folder_for(enum part part)
{
    const char *launcher = installation_launcher();
    const char *bindir = folder_of(launcher), *top = folder_of(bindir);

    if (access(text_of("%s/build.ninja", top), F_OK) == 0 &&
        access(text_of("%s/src", top), F_OK) == 0)
        return text_of("%s/%s", top, folders[part].in_build);

    const char *libdir = realpath(text_of("%s/" LIBDIR_FROM_BINDIR, bindir), NULL);
    if (!libdir || access(text_of("%s/pinshim", libdir), F_OK) != 0)
        fail(EXIT_INSTALLATION, "no libraries near %s. Move the whole tree, or link to the command",
             launcher);
    return text_of("%s%s", libdir, folders[part].in_libdir);
}

const char *installation_file(enum part part, const char *name)
{
    const char *path = text_of("%s/%s", folder_for(part), name);

    if (access(path, F_OK) != 0)
        fail(EXIT_INSTALLATION, "%s is missing. Build or install pinshim again", path);
    return path;
}
