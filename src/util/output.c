#include "util/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool output_is_per_process(const char *name)
{
    return strstr(basename(name), "%p") != NULL;
}

bool output_path(const char *name, char *path, size_t size)
{
    size_t used = 0;

    for (const char *mark = basename(name); used < size && (mark = strstr(mark, "%p"));
         name = mark += 2)
        used += (size_t)snprintf(path + used, size - used, "%.*s%d", (int)(mark - name), name,
                                 getpid());
    if (used < size && (size_t)snprintf(path + used, size - used, "%s", name) < size - used)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

int output_standard_descriptor(const char *path)
{
    struct stat named, open_file;

    if (!strcmp(path, "-"))
        return STDOUT_FILENO;
    if (stat(path, &named))
        return -1;
    for (int descriptor = STDERR_FILENO; descriptor >= STDOUT_FILENO; descriptor--)
        if (!fstat(descriptor, &open_file) && is_same_file(&named, &open_file))
            return descriptor;
    return -1;
}

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

bool output_is_stream(const char *path, const char *log_file)
{
    struct stat named, log;

    if (output_standard_descriptor(path) >= 0 || starts_with(path, "/dev/std") ||
        starts_with(path, "/dev/fd/") || starts_with(path, "/proc/") ||
        (log_file && !strcmp(path, log_file)))
        return true;
    if (stat(path, &named))
        return false;
    return !S_ISREG(named.st_mode) ||
           (log_file && !stat(log_file, &log) && is_same_file(&named, &log));
}

bool output_write(int descriptor, const char *text, size_t size)
{
    sigset_t deadly, mask, pending;
    ssize_t written;

    sigemptyset(&deadly);
    sigaddset(&deadly, SIGPIPE);
    sigaddset(&deadly, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &deadly, &mask);
    sigpending(&pending);
    do
        written = write(descriptor, text, size);
    while (written < 0 && errno == EINTR);

    int error = errno;
    int raised = error == EPIPE ? SIGPIPE : SIGXFSZ;
    /* One that was pending before is the program's own. */
    if (written < 0 && (error == EPIPE || error == EFBIG) && !sigismember(&pending, raised)) {
        sigemptyset(&deadly);
        sigaddset(&deadly, raised);
        sigtimedwait(&deadly, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    errno = error;
    return written >= 0;
}

bool output_append(const char *path, const char *text, size_t size)
{
    /* Opened anew it would have an offset of its own, and a journal's socket cannot be opened. */
    int standard = output_standard_descriptor(path);
    if (standard >= 0)
        return output_write(standard, text, size);

    /* A FIFO that nobody reads must not hold the program up; one that is read slowly may. */
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
    if (file < 0)
        return false;
    fcntl(file, F_SETFL, O_APPEND);

    bool written = output_write(file, text, size);
    close(file);
    return written;
}
