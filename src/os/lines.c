#include "os/lines.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

bool lines_open(struct lines *lines, const char *path)
{
    lines->file = open(path, O_RDONLY | O_CLOEXEC);
    lines->failed = lines->file < 0;
    lines->overlong = false;
    lines->at = lines->filled = 0;
    return !lines->failed;
}

void lines_open_of_thread(struct lines *lines, pid_t process, pid_t thread, const char *name)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", process, thread, name);
    lines_open(lines, path);
}

static bool refill(struct lines *lines)
{
    ssize_t got;

    lines->filled -= lines->at;
    memmove(lines->buffer, lines->buffer + lines->at, lines->filled);
    lines->at = 0;
    do
        got = read(lines->file, lines->buffer + lines->filled,
                   sizeof lines->buffer - 1 - lines->filled);
    while (got < 0 && errno == EINTR);
    lines->failed = got < 0;
    lines->filled += got > 0 ? (size_t)got : 0;
    return got > 0;
}

char *lines_next(struct lines *lines)
{
    while (!lines->failed) {
        char *line = lines->buffer + lines->at;
        size_t left = lines->filled - lines->at;
        char *newline = memchr(line, '\n', left);

        if (!newline && left < sizeof lines->buffer - 1) {
            if (refill(lines))
                continue;
            if (lines->failed || !left)
                break;
            line = lines->buffer;
        }

        bool is_remainder = lines->overlong;
        lines->overlong = !newline;
        lines->at = newline ? (size_t)(newline + 1 - lines->buffer) : lines->filled;
        *(newline ? newline : line + left) = '\0';
        if (!is_remainder)
            return line;
    }
    return NULL;
}

const char *lines_find(struct lines *lines, const char *label)
{
    for (const char *line; (line = lines_next(lines));)
        if (!strncmp(line, label, strlen(label)))
            return line + strlen(label);
    return NULL;
}

uint64_t lines_find_signals(struct lines *lines, const char *label)
{
    const char *set = lines_find(lines, label);

    return set ? strtoul(set, NULL, 16) : 0;
}

void lines_close(struct lines *lines)
{
    if (lines->file >= 0)
        close(lines->file);
}

long read_number(const char *path, const char *label, long absent)
{
    struct lines lines;

    lines_open(&lines, path);
    const char *number = lines_find(&lines, label);
    lines_close(&lines);
    if (number)
        return strtol(number, NULL, 10);
    return lines.failed ? -1 : absent;
}

enum scan numbered_entries(const char *folder, bool (*visit)(int number, void *data), void *data)
{
    int file = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char buffer[2048];
    bool found = false;
    long got = 0;

    if (file < 0)
        return SCAN_FAILED;
    while (!found && (got = syscall(SYS_getdents64, file, buffer, sizeof buffer)) > 0) {
        for (long at = 0; at < got && !found;) {
            const char *name = buffer + at + offsetof(struct dirent64, d_name);
            unsigned short length;
            memcpy(&length, buffer + at + offsetof(struct dirent64, d_reclen), sizeof length);
            found = name[0] != '.' && visit((int)strtol(name, NULL, 10), data);
            at += length;
        }
    }
    close(file);
    if (found)
        return SCAN_FOUND;
    return got < 0 ? SCAN_FAILED : SCAN_NONE;
}
