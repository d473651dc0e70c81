#include "cli/status/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/basics.h"

/* The figures as they were a moment later. */
static struct figures second_look;

/* A segment's ID means something only in its own namespace. */
static bool shares_our_segments(int task)
{
    struct stat theirs, ours;

    if (stat("/proc/self/ns/ipc", &ours) != 0)
        return true;
    return fstatat(task, "ns/ipc", &theirs, 0) == 0 && theirs.st_ino == ours.st_ino;
}

static bool read_segment(int id, struct figures *figures)
{
    struct shmid_ds status;

    if (shmctl(id, IPC_STAT, &status) != 0 || status.shm_segsz != FIGURES_BYTES)
        return false;

    const void *memory = shmat(id, NULL, SHM_RDONLY);
    if ((intptr_t)memory == -1)
        return false;
    memcpy(figures, memory, sizeof *figures);
    /* The compiler knows of no other writer, and could make one look of the two. */
    atomic_signal_fence(memory_order_seq_cst);
    memcpy(&second_look, memory, sizeof second_look);
    shmdt(memory);
    return true;
}

static bool read_memory(int task, uintptr_t address, struct figures *figures)
{
    int memory = openat(task, "mem", O_RDONLY | O_CLOEXEC);

    if (memory < 0)
        return false;

    bool whole = pread(memory, figures, sizeof *figures, (off_t)address) == sizeof *figures &&
                 pread(memory, &second_look, sizeof *figures, (off_t)address) == sizeof *figures;
    close(memory);
    return whole;
}

/* What one line of the task's maps tells. */
static enum process_state look_at_mapping(int task, const char *line, struct figures *figures)
{
    unsigned long start, end, inode;
    int name = 0;

    if (strstr(line, "/libpinshim.so"))
        return PROCESS_WITHOUT_CUDA;
    if (sscanf(line, "%lx-%lx %*3[rwx-]s %*x %*x:%*x %lu %n", &start, &end, &inode, &name) != 3 ||
        end - start != FIGURES_BYTES)
        return PROCESS_WITHOUT_SHIM;

    bool is_segment = strncmp(line + name, "/SYSV", strlen("/SYSV")) == 0;
    if (!is_segment && strncmp(line + name, "/dev/zero", strlen("/dev/zero")) != 0)
        return PROCESS_WITHOUT_SHIM;
    if (!(is_segment && shares_our_segments(task) && read_segment((int)inode, figures)) &&
        !read_memory(task, start, figures))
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

/* The process may have written anything there, and root may be the reader. */
static void make_safe(struct totals *totals)
{
    if (totals->route > ROUTE_NONE)
        totals->route = ROUTE_NONE;
    for (struct reason *reason = totals->reasons; reason < totals->reasons + MOST_REASONS;
         reason++) {
        reason->text[REASON_BYTES - 1] = '\0';
        for (char *at = reason->text; *at; at++)
            if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
                *at = '?';
    }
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
    process->recent_core_share = -1;
    read_name(process);
    if (process->state != PROCESS_WITH_FIGURES)
        return;
    make_safe(&process->figures.totals);
    process->figures.totals.sums.nanoseconds = nanoseconds() - process->figures.since_monotonic;
    list_ranges(process);
}
