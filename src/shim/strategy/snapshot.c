#include "shim/strategy/snapshot.h"

#include "os/fault.h"
#include "os/lifecycle.h"
#include "os/lock.h"
#include "os/pages.h"
#include "os/vma.h"
#include "report/report.h"
#include "util/page_mark.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECOND ((int64_t)1000000000)
/* The kernel stamps a mapped page's first write after each writeback, which is due within 35 s. */
#define WRITEBACK_TIME (60 * SECOND)

struct snapshot {
    LIST_ENTRY(snapshot) link;
    struct source_file *file;
    uintptr_t host, pinned;
    size_t size;
};

struct source_file {
    LIST_ENTRY(source_file) link;
    LIST_HEAD(, snapshot) snapshots;
    int descriptor;
    dev_t device;
    uint64_t inode;
    int64_t stamp;   /* its ctime at the last copy */
    bool is_settled; /* any later write gives it another stamp */
};

NOT_INHERITED static LIST_HEAD(, source_file) files;
NOT_INHERITED static atomic_size_t open_snapshots;

/* 0 if nobody has the file open for writing, and EAGAIN if so. Only its owner may ask. */
static int try_read_lease(int descriptor)
{
    /* A writer that comes during the lease raises a signal, and the default one would kill. */
    if (fcntl(descriptor, F_SETSIG, SIGURG) || fcntl(descriptor, F_SETLEASE, F_RDLCK))
        return errno;
    fcntl(descriptor, F_SETLEASE, F_UNLCK);
    return 0;
}

/*
 * A writer with a mapping can change bytes and leave the stamp alone, but not with its first write.
 * Stamps are coarse, so a write just after another can get the same one.
 */
static bool is_settled(int descriptor, int64_t stamp)
{
    int refusal = try_read_lease(descriptor);
    int64_t age = (int64_t)nanoseconds_on(CLOCK_REALTIME_COARSE) - stamp;
    int64_t least = stamp % SECOND ? SECOND / 100 : 2 * SECOND;

    /* A board with no clock battery can have stamps far in its future. */
    return refusal != EAGAIN && llabs(age) > (refusal ? WRITEBACK_TIME : least);
}

static void copy_unguarded(void *data)
{
    const struct snapshot *snapshot = data;

    pages_copy(snapshot->pinned, snapshot->host, snapshot->size);
}

static bool copy(struct snapshot *snapshot)
{
    struct fault_scope scope;
    struct fault fault;

    fault_scope_open(&scope);
    bool copied = fault_try(copy_unguarded, snapshot, &fault);
    fault_scope_close(&scope);
    report_count(COUNT_pinned_bytes_written, snapshot->size);
    return copied;
}

static void refresh(struct source_file *file)
{
    struct snapshot *snapshot;
    struct stat status;

    if (fstat(file->descriptor, &status))
        return;

    int64_t stamp = status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec;
    if (file->is_settled && stamp == file->stamp)
        return;
    file->stamp = stamp;
    file->is_settled = is_settled(file->descriptor, stamp);
    /* Where the program has unmapped the file, the GPU keeps the bytes that it has. */
    LIST_FOREACH (snapshot, &file->snapshots, link)
        if (page_mark_intact(snapshot->host, snapshot->size) == snapshot->size)
            copy(snapshot);
}

void snapshots_refresh(void)
{
    struct source_file *file;
    int saved = errno;

    if (!open_snapshots || !lock_take_unless_stranded(LOCK_MIRRORS))
        return;
    LIST_FOREACH (file, &files, link)
        refresh(file);
    lock_drop(LOCK_MIRRORS);
    errno = saved;
}

/* Closing any descriptor drops the process's record locks on the file, which a database needs. */
static void close_if_unused(struct source_file *file)
{
    struct flock lock = {.l_type = F_WRLCK};

    if (!LIST_EMPTY(&file->snapshots) ||
        (!fcntl(file->descriptor, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK))
        return;
    close(file->descriptor);
    LIST_REMOVE(file, link);
    free(file);
}

/* NULL for a file that has lost its name, too. */
static struct source_file *open_file(const struct vma *vma)
{
    char link[64], path[PATH_MAX] = {0};
    struct source_file *file;
    struct stat status;

    LIST_FOREACH (file, &files, link)
        if (file->inode == vma->inode && file->device == vma->device)
            return file;
    snprintf(link, sizeof link, "/proc/self/map_files/%zx-%zx", vma->start, vma->end);
    if (readlink(link, path, sizeof path - 1) <= 0 || stat(path, &status) ||
        status.st_ino != vma->inode || !S_ISREG(status.st_mode) || !(file = malloc(sizeof *file)))
        return NULL;
    *file = (struct source_file){.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK),
                                 .device = vma->device,
                                 .inode = vma->inode};
    if (file->descriptor < 0) {
        free(file);
        return NULL;
    }
    LIST_INSERT_HEAD(&files, file, link);
    return file;
}

/* Shared memory is a file too, but one that is there to be changed. */
static bool is_one_read_only_file(const struct request *request, struct vma *first)
{
    enum memory_kind kind = request->memory.kind;
    struct vma_reader reader;
    struct vma vma;
    bool is_one = true;

    if (request->memory.writable || (kind != MEMORY_PRIVATE_FILE && kind != MEMORY_SHARED_DISK) ||
        !vma_at(request->host, first) || !memory_is_on_disk(first->device))
        return false;
    vma_open(&reader, request->host, request->host + request->size);
    while (is_one && vma_next(&reader, &vma))
        is_one = vma.inode == first->inode && vma.device == first->device &&
                 !(vma.protection & PROT_WRITE);
    return vma_close(&reader) && is_one;
}

struct snapshot *snapshot_open(const struct request *request, uintptr_t pinned)
{
    struct vma vma;

    if (settings()->strategy == STRATEGY_MIRROR || !is_one_read_only_file(request, &vma))
        return NULL;

    HOLD(LOCK_MIRRORS);
    struct source_file *file = open_file(&vma);
    if (!file)
        return NULL;
    if (LIST_EMPTY(&file->snapshots))
        refresh(file);

    struct snapshot made = {
        .file = file, .host = request->host, .pinned = pinned, .size = request->size};
    struct snapshot *snapshot =
        try_read_lease(file->descriptor) != EAGAIN && copy(&made) ? malloc(sizeof made) : NULL;
    if (snapshot) {
        *snapshot = made;
        LIST_INSERT_HEAD(&file->snapshots, snapshot, link);
        open_snapshots++;
    }
    close_if_unused(file);
    return snapshot;
}

void snapshot_close(struct snapshot *snapshot)
{
    if (!snapshot)
        return;

    HOLD(LOCK_MIRRORS);
    LIST_REMOVE(snapshot, link);
    open_snapshots--;
    close_if_unused(snapshot->file);
    free(snapshot);
}
