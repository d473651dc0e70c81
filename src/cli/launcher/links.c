#include "cli/launcher/links.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/launcher/message.h"
#include "os/basics.h"

/* The dynamic loader splits its lists at these characters, expands $, and has no quoting. */
static bool loader_can_name(const char *path)
{
    return path && *path == '/' && !strpbrk(path, " \t\n\v\f\r:;$");
}

/* Whoever can write to the folder of links can choose the code that the command loads. */
static bool is_private(const char *folder)
{
    struct stat status;

    return stat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

/* Under sudo, HOME may be another user's, where root must create nothing. */
static bool make_private(const char *folder)
{
    if (is_private(folder_of(folder)))
        mkdir(folder, S_IRWXU);
    return is_private(folder);
}

static const char *find_base(void)
{
    const char *home = getenv("HOME");
    const char *bases[] = {getenv("XDG_CACHE_HOME"),
                           home && *home ? text_of("%s/.cache", home) : NULL,
                           getenv("XDG_RUNTIME_DIR")};

    for (size_t i = 0; i < COUNT_OF(bases); i++) {
        if (!loader_can_name(bases[i]) || !make_private(bases[i]))
            continue;
        const char *own = text_of("%s/pinshim", bases[i]);
        if (make_private(own) && eaccess(own, W_OK) == 0)
            return own;
    }

    const char *temporary = loader_can_name(getenv("TMPDIR")) ? getenv("TMPDIR") : "/tmp";
    const char *own = mkdtemp(text_of("%s/pinshim.XXXXXX", temporary));
    if (!own)
        fail(EXIT_INSTALLATION,
             "no folder for links. Set XDG_CACHE_HOME to one that only you can write to");
    return own;
}

/* FNV-1a. A collision is noticed when the link is read back. */
static uint64_t hash_of(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325U;

    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3U;
    return hash;
}

/* Each target has a folder of its own, so a link never changes under a running program, and
 * launchers that race agree on the result. */
const char *links_folder_with(const char *name, const char *target)
{
    static const char *base;
    char found[PATH_MAX] = "";

    if (!base)
        base = find_base();

    const char *folder = text_of("%s/%016lx", base, hash_of(target));
    const char *link = text_of("%s/%s", folder, name);
    mkdir(folder, S_IRWXU);
    if ((symlink(target, link) != 0 && errno != EEXIST) ||
        readlink(link, found, sizeof found - 1) < 0 || strcmp(found, target) != 0)
        fail(EXIT_INSTALLATION, "cannot link %s to %s", link, target);
    return folder;
}

const char *links_loadable_folder(const char *library)
{
    const char *folder = folder_of(library);

    return loader_can_name(folder) ? folder : text_of("%s/lib", links_folder_with("lib", folder));
}
