#include "os/vma.h"

#include "os/pages.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

/* From Linux 6.11 the maps file answers for one address, however many mappings there are. */
struct maps_query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};
#define MAPS_QUERY _IOWR('f', 17, struct maps_query)
enum {
    QUERY_PROTECTION = 0x07,
    QUERY_SHARED = 0x08,
    QUERY_OR_NEXT = 0x10
};

static void set_name(struct vma *vma, const char *name)
{
    size_t length = min_size(strlen(name), sizeof vma->name - 1);

    memcpy(vma->name, name, length);
    vma->name[length] = '\0';
}

static bool next_by_query(struct vma_reader *reader, struct vma *vma)
{
    struct maps_query query = {.size = sizeof query,
                               .query_flags = QUERY_OR_NEXT,
                               .address = reader->at,
                               .name = (uintptr_t)reader->lines.buffer,
                               .name_size = sizeof reader->lines.buffer};

    if (ioctl(reader->lines.file, MAPS_QUERY, &query)) {
        reader->by_text = errno != ENOENT;
        return false;
    }
    *vma = (struct vma){.start = query.start,
                        .end = query.end,
                        .offset = query.offset,
                        .inode = query.inode,
                        .device = makedev(query.major, query.minor),
                        .protection = (int)(query.flags & QUERY_PROTECTION),
                        .shared = query.flags & QUERY_SHARED};
    set_name(vma, query.name_size ? reader->lines.buffer : "");
    return true;
}

/* Reads "START-END " and returns the rest; NULL for any other line. */
static char *parse_extent(char *line, struct vma *vma)
{
    vma->start = strtoul(line, &line, 16);
    if (*line != '-')
        return NULL;
    vma->end = strtoul(line + 1, &line, 16);
    return *line == ' ' ? line + 1 : NULL;
}

static void parse_details(char *at, struct vma *vma)
{
    vma->protection = (at[0] == 'r' ? PROT_READ : 0) | (at[1] == 'w' ? PROT_WRITE : 0) |
                      (at[2] == 'x' ? PROT_EXEC : 0);
    vma->shared = at[3] == 's';
    vma->offset = strtoul(at + 4, &at, 16);
    unsigned device_major = (unsigned)strtoul(at, &at, 16);
    unsigned device_minor = (unsigned)strtoul(at + 1, &at, 16);
    vma->device = makedev(device_major, device_minor);
    vma->inode = strtoul(at, &at, 10);
    while (*at == ' ')
        at++;
    set_name(vma, at);
}

static bool next_by_text(struct vma_reader *reader, struct vma *vma)
{
    for (char *line; (line = lines_next(&reader->lines));) {
        char *rest = parse_extent(line, vma);
        reader->any = true;
        if (rest && vma->end > reader->at) {
            parse_details(rest, vma);
            return true;
        }
    }
    return false;
}

/* /proc/self is empty once the main thread has ended, but is all that an emulator imitates. */
static bool next_by_any_text(struct vma_reader *reader, struct vma *vma)
{
    bool found = next_by_text(reader, vma);

    if (reader->any || (reader->lines.failed && errno != ESRCH))
        return found;
    lines_close(&reader->lines);
    lines_open(&reader->lines, "/proc/thread-self/maps");
    found = next_by_text(reader, vma);
    reader->lines.failed |= !reader->any;
    return found;
}

void vma_open(struct vma_reader *reader, uintptr_t start, uintptr_t end)
{
    reader->at = start;
    reader->end = end;
    reader->by_text = reader->any = false;
    if (!lines_open(&reader->lines, "/proc/self/maps") && (errno == ESRCH || errno == EACCES))
        lines_open(&reader->lines, "/proc/thread-self/maps");
}

bool vma_next(struct vma_reader *reader, struct vma *vma)
{
    if (reader->lines.failed || reader->at >= reader->end)
        return false;

    bool found = !reader->by_text && next_by_query(reader, vma);
    if (reader->by_text)
        found = next_by_any_text(reader, vma);
    reader->at = found ? vma->end : reader->end;
    return found && vma->start < reader->end;
}

bool vma_close(struct vma_reader *reader)
{
    lines_close(&reader->lines);
    return !reader->lines.failed;
}

bool vma_at(uintptr_t address, struct vma *vma)
{
    struct vma_reader reader;

    vma_open(&reader, address, address + 1);
    bool found = vma_next(&reader, vma);
    vma_close(&reader);
    return found;
}

bool vma_flag_missing(uintptr_t start, uintptr_t end, const char *flag)
{
    struct lines lines;
    struct vma vma = {0};
    bool missing = !pages_are_mapped(start, end);

    lines_open(&lines, "/proc/thread-self/smaps");
    for (char *line; !missing && vma.start < end && (line = lines_next(&lines));) {
        struct vma next;
        if (parse_extent(line, &next)) {
            vma.start = next.start;
            vma.end = next.end;
        } else if (vma.end > start && !strncmp(line, "VmFlags:", strlen("VmFlags:"))) {
            missing = !strstr(line, flag);
        }
    }
    lines_close(&lines);
    return missing;
}
