#include "os/vma.h"

#include "os/pages.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#define FIRST_LIST_BYTES (64 * KIB)

/* The mappings that a scope has read so far. Not on the heap: a pause and a fork need it too. */
struct vma_list {
    size_t bytes, count;
    struct maps_file file;
    struct vma vmas[];
};

static THREAD_LOCAL struct vma_scope *innermost;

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
    size_t length = strnlen(at, sizeof vma->name - 1);
    memcpy(vma->name, at, length);
    vma->name[length] = '\0';
}

static void open_file(struct maps_file *file)
{
    file->is_open = true;
    file->has_lines = false;
    if (!lines_open(&file->lines, "/proc/self/maps") && (errno == ESRCH || errno == EACCES))
        lines_open(&file->lines, "/proc/thread-self/maps");
}

static bool read_above(struct maps_file *file, uintptr_t address, struct vma *vma)
{
    for (char *line; (line = lines_next(&file->lines));) {
        char *rest = parse_extent(line, vma);
        file->has_lines = true;
        if (rest && vma->end > address) {
            parse_details(rest, vma);
            return true;
        }
    }
    return false;
}

/* /proc/self is empty once the main thread has ended, but is all that an emulator imitates. */
static bool next_in_file(struct maps_file *file, uintptr_t address, struct vma *vma)
{
    if (!file->is_open)
        open_file(file);
    if (file->lines.failed)
        return false;

    bool found = read_above(file, address, vma);
    if (file->has_lines || (file->lines.failed && errno != ESRCH))
        return found;
    lines_close(&file->lines);
    lines_open(&file->lines, "/proc/thread-self/maps");
    found = read_above(file, address, vma);
    file->lines.failed |= !file->has_lines;
    return found;
}

static void close_file(struct maps_file *file)
{
    if (file->is_open)
        lines_close(&file->lines);
}

static bool make_room(struct vma_scope *scope)
{
    struct vma_list *list = scope->list;

    if (list && (char *)&list->vmas[list->count + 1] <= (char *)list + list->bytes)
        return true;
    size_t bytes = list ? 2 * list->bytes : FIRST_LIST_BYTES;
    /* Not by mremap, which ThreadSanitizer does not follow. */
    struct vma_list *larger = (void *)pages_map(bytes, READ_WRITE);
    if (!larger)
        return false;
    if (list) {
        memcpy(larger, list, list->bytes);
        pages_unmap((uintptr_t)list, list->bytes);
    }
    larger->bytes = bytes;
    scope->list = larger;
    return true;
}

/* Reads no further than it must: the heap comes early in a list of thousands. */
static bool read_past(struct vma_scope *scope, uintptr_t address)
{
    while (make_room(scope)) {
        struct vma_list *list = scope->list;
        uintptr_t end = list->count ? list->vmas[list->count - 1].end : 0;

        if (end > address || !next_in_file(&list->file, end, &list->vmas[list->count]))
            return true;
        list->count++;
    }
    return false;
}

static bool next_in_list(const struct vma_list *list, uintptr_t address, struct vma *vma)
{
    size_t low = 0;

    for (size_t high = list->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (list->vmas[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    *vma = list->vmas[low];
    return low < list->count;
}

struct vma_scope vma_scope_begin(struct vma_scope *scope)
{
    struct vma_scope fresh = {.outer = innermost};

    innermost = scope;
    return fresh;
}

static void drop_list(struct vma_scope *scope)
{
    if (!scope->list)
        return;
    close_file(&scope->list->file);
    pages_unmap((uintptr_t)scope->list, scope->list->bytes);
    scope->list = NULL;
}

void vma_scope_end(struct vma_scope *scope)
{
    innermost = scope->outer;
    drop_list(scope);
}

void vma_forget(void)
{
    for (struct vma_scope *scope = innermost; scope; scope = scope->outer)
        drop_list(scope);
}

void vma_open(struct vma_reader *reader, uintptr_t start, uintptr_t end)
{
    reader->scope = innermost;
    reader->at = start;
    reader->end = end;
    reader->file.is_open = reader->failed = false;
}

bool vma_next(struct vma_reader *reader, struct vma *vma)
{
    if (reader->at >= reader->end)
        return false;
    /* Unregistering must work with no address space left, so the reader then goes on alone. */
    if (reader->scope && !read_past(reader->scope, reader->at))
        reader->scope = NULL;

    struct vma_list *list = reader->scope ? reader->scope->list : NULL;
    bool found =
        list ? next_in_list(list, reader->at, vma) : next_in_file(&reader->file, reader->at, vma);
    reader->failed = !found && (list ? &list->file : &reader->file)->lines.failed;
    reader->at = found ? vma->end : reader->end;
    return found && vma->start < reader->end;
}

bool vma_close(struct vma_reader *reader)
{
    close_file(&reader->file);
    return !reader->failed;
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
