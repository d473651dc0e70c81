#include "cli/launcher/program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli/launcher/binary.h"
#include "cli/launcher/message.h"

#define PATH_IF_UNSET "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum {
    /* As the kernel allows. */
    MOST_INTERPRETERS = 4
};

/* NULL if there is none; `seen` then tells whether something else has the name. */
static const char *search(const char *name, bool *seen)
{
    const char *path = getenv("PATH") ? getenv("PATH") : PATH_IF_UNSET;
    char *folders = text_of("%s", path);

    for (const char *folder; *name && (folder = strsep(&folders, ":"));) {
        const char *file =
            strchr(name, '/') ? name : text_of("%s/%s", *folder ? folder : ".", name);
        struct stat status;
        if (stat(file, &status) != 0)
            continue;
        if (S_ISREG(status.st_mode) && eaccess(file, X_OK) == 0)
            return file;
        *seen = true;
    }
    return NULL;
}

bool program_exists(const char *name)
{
    return search(name, &(bool){false}) != NULL;
}

const char *program_find(const char *name, const char *hint)
{
    bool seen = false;
    const char *file = search(name, &seen);

    if (file)
        return file;
    if (seen)
        fail(EXIT_CANNOT_EXECUTE, "%s: not an executable file", name);
    fail(EXIT_NOT_FOUND, "%s: command not found%s", name, hint);
}

/* How the program gains privileges, for which the loader ignores LD_PRELOAD; or NULL. */
static const char *privilege_of(const char *path)
{
    struct statvfs mount;
    struct stat status;

    if (stat(path, &status) != 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ||
        (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID)))
        return NULL;
    if ((status.st_mode & S_ISUID) && status.st_uid != getuid())
        return "is setuid";
    if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) && status.st_gid != getgid())
        return "is setgid";
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "has file capabilities";
    return NULL;
}

/* ASan's runtime refuses to start after another library. The shim's __asan_default_options waives
 * that, but a program may have such a function of its own. */
static void let_asan_start(void)
{
    const char *given = getenv("ASAN_OPTIONS");

    setenv("ASAN_OPTIONS", text_of("verify_asan_link_order=0:%s", given ? given : ""), 1);
}

void program_prepare(const char *path, const char *shim)
{
    struct binary binary = binary_inspect(path);

    for (int i = 0; binary.interpreter && i < MOST_INTERPRETERS; i++) {
        path = binary.interpreter;
        binary = binary_inspect(path);
    }

    const char *privilege = privilege_of(path);
    if (privilege)
        caution("the shim cannot take effect: %s %s, so the loader ignores LD_PRELOAD. Gain the "
                "privileges first, as in 'sudo pinshim run COMMAND'",
                path, privilege);
    else if (binary.architecture && binary.architecture != binary_inspect(shim).architecture)
        caution("the shim cannot take effect: %s is for another architecture than %s", shim, path);
    else if (binary.is_static)
        caution("the shim cannot take effect in %s, which is statically linked; only in programs "
                "that it starts",
                path);
    if (binary.needs_asan)
        let_asan_start();
}

void program_become(const char *path, char **arguments)
{
    /* execvp gives what the kernel cannot run to the shell, which suits only a script. */
    (binary_inspect(path).architecture ? execv : execvp)(path, arguments);
    if (errno == ENOENT)
        fail(EXIT_NOT_FOUND, "%s: its interpreter or dynamic loader was not found", path);
    fail(EXIT_CANNOT_EXECUTE, "%s: cannot be executed: %m", path);
}
