#include "board/common/vma.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The argument of PROCMAP_QUERY (Linux 6.11), which older headers lack. */
struct query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};

/* Read through syscall(), which neither allocates nor lets a thread be cancelled. */
struct maps {
    int descriptor;
    size_t at, size;
    char text[1024];
};

static bool maps_open(struct maps *maps, const char *path)
{
    maps->descriptor = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    maps->at = maps->size = 0;
    return maps->descriptor >= 0;
}

/* Cuts short a line that does not fit. */
static bool read_line(struct maps *maps, char *line, size_t capacity)
{
    for (size_t length = 0;; maps->at++) {
        if (maps->at == maps->size) {
            long size = syscall(SYS_read, maps->descriptor, maps->text, sizeof maps->text);
            if (size <= 0)
                return false;
            maps->at = 0;
            maps->size = (size_t)size;
        }
        if (maps->text[maps->at] == '\n') {
            maps->at++;
            line[length] = '\0';
            return true;
        }
        if (length + 1 < capacity)
            line[length++] = maps->text[maps->at];
    }
}

static bool query_vma(const struct maps *maps, uintptr_t address, struct vma *vma)
{
    struct query query = {.size = sizeof query,
                          .address = address,
                          .name_size = sizeof vma->name,
                          .name = (uintptr_t)vma->name};
    vma->name[0] = '\0';
    if (syscall(SYS_ioctl, maps->descriptor, _IOWR('f', 17, struct query), &query) != 0)
        return false;
    vma->start = query.start;
    vma->end = query.end;
    vma->flags = (unsigned)query.flags;
    return true;
}

/* Reads on from the last line read, so addresses must rise. */
static bool read_vma(struct maps *maps, uintptr_t address, struct vma *vma)
{
    while (read_line(maps, vma->name, sizeof vma->name)) {
        char *at;
        vma->start = strtoull(vma->name, &at, 16);
        if (*at != '-')
            continue;
        vma->end = strtoull(at + 1, &at, 16);
        if (vma->end <= address)
            continue;
        vma->flags = (at[1] == 'r' ? VMA_READ : 0) | (at[2] == 'w' ? VMA_WRITE : 0) |
                     (at[3] == 'x' ? VMA_EXECUTE : 0) | (at[4] == 's' ? VMA_SHARED : 0);
        at += strcspn(at, "/[");
        memmove(vma->name, at, strlen(at) + 1);
        return vma->start <= address;
    }
    return false;
}

static bool next_vma(struct maps *maps, uintptr_t address, struct vma *vma)
{
    return query_vma(maps, address, vma) || (errno != ENOENT && read_vma(maps, address, vma));
}

static bool find_in(const char *path, uintptr_t address, struct vma *vma)
{
    struct maps maps;
    if (!maps_open(&maps, path))
        return false;
    bool found = next_vma(&maps, address, vma);
    syscall(SYS_close, maps.descriptor);
    return found;
}

bool vma_find(uintptr_t address, struct vma *vma)
{
    int saved = errno;
    /* The first is empty once the main thread has ended, and qemu-user translates only that one. */
    bool found =
        find_in("/proc/self/maps", address, vma) || find_in("/proc/thread-self/maps", address, vma);
    errno = saved;
    return found;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_device(const char *name)
{
    struct stat status;
    if (starts_with(name, "[vvar") || starts_with(name, "/dmabuf:") ||
        starts_with(name, "anon_inode:dmabuf"))
        return true;
    return starts_with(name, "/dev/") && !starts_with(name, "/dev/zero") &&
           stat(name, &status) == 0 && S_ISCHR(status.st_mode);
}

static bool is_disk_file(char *name)
{
    struct statfs system;
    if (name[0] != '/' || starts_with(name, "/memfd:") || starts_with(name, "/dev/zero") ||
        starts_with(name, "/SYSV") || starts_with(name, "/anon_hugepage"))
        return false;
    /* The file may be deleted, and its folder too. */
    while (statfs(*name ? name : "/", &system) != 0) {
        char *slash = strrchr(name, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    return system.f_type != TMPFS_MAGIC && system.f_type != HUGETLBFS_MAGIC;
}

static void survey_add(struct vma_survey *survey, struct vma *vma)
{
    survey->count++;
    survey->unreadable |= !(vma->flags & VMA_READ);
    survey->read_only |= !(vma->flags & VMA_WRITE);
    survey->shared |= (vma->flags & VMA_SHARED) != 0;
    survey->device |= is_device(vma->name);
    survey->disk_file |=
        (vma->flags & VMA_SHARED) && (vma->flags & VMA_WRITE) && is_disk_file(vma->name);
}

bool vma_survey(uintptr_t start, size_t size, struct vma_survey *survey)
{
    struct maps maps;
    struct vma vma;

    if (!maps_open(&maps, "/proc/self/maps"))
        return false;
    *survey = (struct vma_survey){0};
    for (uintptr_t at = start; at - start < size; at = vma.end) {
        if (!next_vma(&maps, at, &vma)) {
            survey->hole = true;
            break;
        }
        survey_add(survey, &vma);
    }
    close(maps.descriptor);
    return true;
}
