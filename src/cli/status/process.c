#include "cli/status/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "os/basics.h"
#include "report/advice.h"

/* The figures as they were a moment later. */
static struct figures second_look;

/* Closes the file. */
static bool read_twice(int file, off_t offset, struct figures *figures)
{
    if (file < 0)
        return false;

    bool whole = pread(file, figures, sizeof *figures, offset) == sizeof *figures &&
                 pread(file, &second_look, sizeof *figures, offset) == sizeof *figures;
    close(file);
    return whole;
}

/* Opens the file of one of the task's descriptors. Root must not be led to open a device. */
static int open_by_descriptor(int task, dev_t device, ino_t inode)
{
    int folder = openat(task, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC), file = -1;
    DIR *descriptors = folder < 0 ? NULL : fdopendir(folder);

    for (const struct dirent *entry; descriptors && file < 0 && (entry = readdir(descriptors));) {
        int found = openat(folder, entry->d_name, O_PATH | O_CLOEXEC);
        struct stat status;
        char path[32];
        if (found < 0)
            continue;
        snprintf(path, sizeof path, "/proc/self/fd/%d", found);
        if (fstat(found, &status) == 0 && S_ISREG(status.st_mode) && status.st_dev == device &&
            status.st_ino == inode)
            file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        close(found);
    }
    if (descriptors)
        closedir(descriptors);
    return file;
}

/* What one line of the task's maps tells. */
static enum process_state look_at_mapping(int task, const char *line, struct figures *figures)
{
    unsigned long start, end, inode;
    unsigned major, minor;
    int name = 0;

    if (strstr(line, "/libpinshim.so"))
        return PROCESS_WITHOUT_CUDA;
    if (sscanf(line, "%lx-%lx %*3[rwx-]s %*x %x:%x %lu %n", &start, &end, &major, &minor, &inode,
               &name) != 5 ||
        end - start != FIGURES_BYTES)
        return PROCESS_WITHOUT_SHIM;
    /* The figures are in a removed file or in anonymous memory. A device's is best left unread. */
    if (!strstr(line + name, " (deleted)"))
        return PROCESS_WITHOUT_SHIM;
    if (!read_twice(open_by_descriptor(task, makedev(major, minor), inode), 0, figures) &&
        !read_twice(openat(task, "mem", O_RDONLY | O_CLOEXEC), (off_t)start, figures))
        return PROCESS_WITH_UNREADABLE_FIGURES;
    if (figures->signature == FIGURES_SIGNATURE)
        return PROCESS_WITH_FIGURES;
    return figures->signature >> 32 == FIGURES_SIGNATURE >> 32 ? PROCESS_WITH_UNREADABLE_FIGURES
                                                               : PROCESS_WITHOUT_SHIM;
}

static enum process_state look_through(int task, struct figures *figures)
{
    int descriptor = openat(task, "maps", O_RDONLY | O_CLOEXEC);
    FILE *maps = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    enum process_state state = PROCESS_GONE;
    char *line = NULL;
    size_t room = 0;
    bool has_shim = false;

    if (!maps)
        return errno == EACCES || errno == EPERM ? PROCESS_FORBIDDEN : PROCESS_GONE;
    while (state != PROCESS_WITH_FIGURES && getline(&line, &room, maps) > 0) {
        enum process_state told = look_at_mapping(task, line, figures);
        has_shim |= told == PROCESS_WITHOUT_CUDA;
        state = told > state ? told : state;
    }
    free(line);
    fclose(maps);
    /* Memory that cannot be read may only happen to have the figures' length. */
    return state == PROCESS_WITH_UNREADABLE_FIGURES && !has_shim ? PROCESS_WITHOUT_SHIM : state;
}

/* Any thread's maps will do, and the main thread has none once it has ended. */
static enum process_state look_through_a_thread(int pid, struct figures *figures)
{
    enum process_state state = PROCESS_GONE;
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/task", pid);

    DIR *tasks = opendir(path);
    if (!tasks)
        return errno == ENOENT ? PROCESS_GONE : PROCESS_FORBIDDEN;
    for (const struct dirent *entry; state <= PROCESS_FORBIDDEN && (entry = readdir(tasks));) {
        int task = *entry->d_name == '.' ? -1 : openat(dirfd(tasks), entry->d_name, O_PATH);
        if (task < 0)
            continue;
        state = look_through(task, figures);
        close(task);
    }
    closedir(tasks);
    return state;
}

static void read_name(struct process *process)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/comm", process->pid);

    FILE *file = fopen(path, "re");
    size_t length = file ? fread(process->name, 1, sizeof process->name, file) : 0;
    process->name[length ? length - 1 : 0] = '\0';
    if (file)
        fclose(file);
}

int process_of_thread(int thread)
{
    char text[256];
    int pid = thread;

    snprintf(text, sizeof text, "/proc/%d/status", thread);

    FILE *file = fopen(text, "re");
    while (file && fgets(text, sizeof text, file) && sscanf(text, "Tgid: %d", &pid) != 1)
        continue;
    if (file)
        fclose(file);
    return pid;
}

static void make_printable(char *text, size_t room)
{
    text[room - 1] = '\0';
    for (char *at = text; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            *at = '?';
}

/* The process may have written anything there, and root may be the reader. */
static void make_safe(struct figures *figures)
{
    struct totals *totals = &figures->totals;

    make_printable(figures->kernel_fault, FAULT_TEXT_BYTES);
    if (totals->route > ROUTE_NONE)
        totals->route = ROUTE_NONE;
    for (size_t i = 0; i < MOST_REASONS; i++)
        make_printable(totals->reasons[i].text, REASON_BYTES);
}

static int costliest_first(const void *one, const void *other)
{
    const struct process_range *a = one, *b = other;

    if (!a->why_slow != !b->why_slow)
        return a->why_slow ? -1 : 1;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return (a->address > b->address) - (a->address < b->address);
}

static bool is_same_row(const struct figures_row *a, const struct figures_row *b)
{
    return a->size == b->size && a->address == b->address && a->aliased == b->aliased &&
           a->mirrored == b->mirrored && a->strategy == b->strategy && a->why_slow == b->why_slow;
}

static void list_ranges(struct process *process)
{
    const struct figures *figures = &process->figures;

    process->range_count = 0;
    for (size_t i = 0; i < MOST_ROWS; i++) {
        const struct figures_row *row = &figures->rows[i];
        if (!row->size || !is_same_row(row, &second_look.rows[i]) ||
            row->strategy >= STRATEGY_COUNT || row->why_slow > MOST_REASONS)
            continue;
        process->ranges[process->range_count++] = (struct process_range){
            .address = row->address,
            .size = row->size,
            .aliased = row->aliased,
            .mirrored = row->mirrored,
            .strategy = strategy_name(row->strategy),
            .why_slow = row->why_slow ? figures->totals.reasons[row->why_slow - 1].text : NULL,
        };
    }
    process->unlisted_ranges = figures->ranges - min_size(figures->ranges, process->range_count);
    qsort(process->ranges, process->range_count, sizeof *process->ranges, costliest_first);
}

void process_look(int pid, struct process *process)
{
    process->pid = pid;
    process->state = look_through_a_thread(pid, &process->figures);
    read_name(process);
    if (process->state != PROCESS_WITH_FIGURES)
        return;
    make_safe(&process->figures);
    process->figures.totals.sums.nanoseconds = nanoseconds() - process->figures.since_monotonic;
    process->recent_core_share =
        recent_core_share(&process->figures, process->figures.totals.sums.nanoseconds);
    list_ranges(process);
}
