#include "report/report_file.h"

#include "os/basics.h"
#include "os/lock.h"
#include "report/figures.h"
#include "util/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Whoever is saving may have been stopped. */
#define PATIENCE_NANOSECONDS 1000000000U
#define RETRY_NANOSECONDS 100000
/* Above the numbers that programs choose for themselves. */
#define LOWEST_KEPT_DESCRIPTOR 512

/* After a wait in vain, later registrations do not wait until a save has succeeded again. */
static atomic_bool impatient;

/* Guarded by LOCK_REPORT, and too large for a small thread's stack. */
static struct {
    struct totals own, sum;
    struct totals saved;  /* this process's share of the file */
    uint64_t saved_since; /* which report that share is in: the file may have been emptied since */
    char path[PATH_MAX], log_path[PATH_MAX];
    char text[TOTALS_TEXT_BYTES + 1];
} work;

/* The file as root last opened it: a service may go on to drop its privileges, or to chroot. */
static struct {
    int descriptor; /* none unless above 0 */
    struct stat file;
} kept;

enum outcome {
    SAVED,
    NOT_A_REPORT, /* so it can only be added to */
    FAILED
};

static bool wait_before(uint64_t deadline)
{
    if (nanoseconds() >= deadline) {
        impatient = true;
        return false;
    }
    nanosleep(&(struct timespec){.tv_nsec = RETRY_NANOSECONDS}, NULL);
    return true;
}

static size_t as_line(const struct totals *totals, uint64_t since, size_t at_least)
{
    size_t length = totals_as_json(totals, getpid(), since, work.text);

    while (length + 1 < at_least)
        work.text[length++] = ' ';
    work.text[length++] = '\n';
    return length;
}

static enum outcome add_own_share(int file)
{
    ssize_t old_length = pread(file, work.text, TOTALS_TEXT_BYTES, 0);
    uint64_t since;

    if (old_length < 0)
        return FAILED;
    if (old_length > 0 && !work.own.sums.processes)
        return SAVED;
    work.text[old_length] = '\0';

    bool is_one_line = (ssize_t)strcspn(work.text, "\n") == old_length - 1;
    if (!(totals_from_json(work.text, &work.sum, &since) && is_one_line) && old_length > 0)
        return NOT_A_REPORT;
    if (!since)
        since = nanoseconds_on(CLOCK_REALTIME);
    if (since == work.saved_since)
        totals_add(&work.sum, &work.saved, -1);
    totals_add(&work.sum, &work.own, 1);

    /* Padded instead of truncated: after one write, a kill at any moment leaves a whole report. */
    size_t length = as_line(&work.sum, since, (size_t)old_length);
    if (!file_size_is_allowed(length) || pwrite(file, work.text, length, 0) != (ssize_t)length)
        return FAILED;
    memcpy(&work.saved, &work.own, sizeof work.saved);
    work.saved_since = since;
    impatient = false;
    return SAVED;
}

/* The program may have closed the kept descriptor, and given its number to something else. */
static bool leads_to_kept_file(int descriptor)
{
    struct stat now;

    return kept.descriptor > 0 && !fstat(descriptor, &now) && now.st_dev == kept.file.st_dev &&
           now.st_ino == kept.file.st_ino;
}

static void drop_kept(void)
{
    if (leads_to_kept_file(kept.descriptor))
        close(kept.descriptor);
    kept.descriptor = 0;
}

static int open_report(void)
{
    int file = open(work.path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
    int error = errno;

    if (file < 0 && leads_to_kept_file(kept.descriptor))
        return fcntl(kept.descriptor, F_DUPFD_CLOEXEC, 0);
    if (file >= 0 && geteuid() == 0 &&
        !(leads_to_kept_file(file) && leads_to_kept_file(kept.descriptor))) {
        drop_kept();
        if (!fstat(file, &kept.file))
            kept.descriptor = fcntl(file, F_DUPFD_CLOEXEC, LOWEST_KEPT_DESCRIPTOR);
    }
    errno = error;
    return file;
}

static enum outcome update_file(uint64_t deadline)
{
    int file = open_report();
    bool held_by_another;

    if (file < 0)
        return FAILED;
    do
        held_by_another = flock(file, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
    while (held_by_another && wait_before(deadline));

    enum outcome outcome = held_by_another ? FAILED : add_own_share(file);
    int error = held_by_another ? EBUSY : errno;
    /* Closing is not enough if another thread has forked meanwhile. */
    flock(file, LOCK_UN);
    close(file);
    errno = error;
    return outcome;
}

static bool is_stream(const char *log_file)
{
    bool has_log = log_file && output_path(log_file, work.log_path, sizeof work.log_path);

    return output_is_stream(work.path, has_log ? work.log_path : NULL);
}

static bool save_json(const struct settings *settings, enum report_moment moment, uint64_t deadline)
{
    bool used_cuda = work.own.sums.processes;

    if (!used_cuda && output_is_per_process(settings->report_file))
        return true;
    if (!output_path(settings->report_file, work.path, sizeof work.path))
        return false;

    enum outcome outcome = is_stream(settings->log_file) ? NOT_A_REPORT : update_file(deadline);
    if (outcome != NOT_A_REPORT || moment != REPORT_AT_EXIT || !used_cuda)
        return outcome != FAILED;

    uint64_t since = nanoseconds_on(CLOCK_REALTIME) - work.own.sums.nanoseconds;
    size_t length = as_line(&work.own, since, 0);
    /* A FIFO's reader may be a little late. */
    while (!output_append(work.path, work.text, length))
        if (errno != ENXIO || !wait_before(deadline))
            return false;
    return true;
}

static void print_text(const char *unwritten_file)
{
    if (unwritten_file) {
        snprintf(work.text, sizeof work.text, "pinshim: cannot write the report to %s: %m\n",
                 unwritten_file);
        output_write(STDERR_FILENO, work.text, strlen(work.text));
    }
    if (work.own.sums.processes)
        output_write(STDERR_FILENO, work.text, totals_as_text(&work.own, getpid(), work.text));
}

void report_file_save(const struct settings *settings, const struct totals *live,
                      enum report_moment moment)
{
    uint64_t patience = moment == REPORT_AT_EXIT || !impatient ? PATIENCE_NANOSECONDS : 0;
    uint64_t deadline = nanoseconds() + patience;

    /* A signal handler that calls exit may have interrupted this very function. */
    if (lock_is_mine(LOCK_REPORT) || !lock_take_within(LOCK_REPORT, patience))
        return;
    memset(&work.own, 0, sizeof work.own);
    totals_add(&work.own, live, 1);
    if (!(settings->report_file && save_json(settings, moment, deadline)) &&
        moment == REPORT_AT_EXIT)
        print_text(settings->report_file);
    lock_drop(LOCK_REPORT);
}

void report_file_forked(void)
{
    work.saved_since = 0;
    drop_kept();
}
