#include "board/common/vma.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum {
    VMA_READ = 1,
    VMA_WRITE = 2,
    VMA_SHARED = 8
};

/* The argument of PROCMAP_QUERY (Linux 6.11), which older headers lack. */
struct query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};

struct vma {
    uintptr_t start, end;
    unsigned flags;
    char name[PATH_MAX];
};

static bool query_vma(FILE *maps, uintptr_t address, struct vma *vma)
{
    struct query query = {.size = sizeof query,
                          .address = address,
                          .name_size = sizeof vma->name,
                          .name = (uintptr_t)vma->name};
    vma->name[0] = '\0';
    if (ioctl(fileno(maps), _IOWR('f', 17, struct query), &query) != 0)
        return false;
    vma->start = query.start;
    vma->end = query.end;
    vma->flags = (unsigned)query.flags;
    return true;
}

/* Reads on from the last line read, so addresses must rise. */
static bool read_vma(FILE *maps, uintptr_t address, struct vma *vma)
{
    char line[PATH_MAX + 128];
    while (fgets(line, sizeof line, maps)) {
        char *at;
        vma->start = strtoull(line, &at, 16);
        if (*at != '-')
            continue;
        vma->end = strtoull(at + 1, &at, 16);
        if (vma->end <= address)
            continue;
        vma->flags = (at[1] == 'r' ? VMA_READ : 0) | (at[2] == 'w' ? VMA_WRITE : 0) |
                     (at[4] == 's' ? VMA_SHARED : 0);
        at += strcspn(at, "/[\n");
        (void)snprintf(vma->name, sizeof vma->name, "%.*s", (int)strcspn(at, "\n"), at);
        return vma->start <= address;
    }
    return false;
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
    FILE *maps = fopen("/proc/self/maps", "re");
    struct vma vma;

    if (!maps)
        return false;
    *survey = (struct vma_survey){0};
    for (uintptr_t at = start; at - start < size; at = vma.end) {
        if (!query_vma(maps, at, &vma) && (errno == ENOENT || !read_vma(maps, at, &vma))) {
            survey->hole = true;
            break;
        }
        survey_add(survey, &vma);
    }
    (void)fclose(maps);
    return true;
}
