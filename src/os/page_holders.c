#include "os/page_holders.h"

#include "os/basics.h"
#include "os/lines.h"
#include "os/pages.h"
#include "os/vma.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* /proc/self is empty once the main thread has ended. */
#define PROC "/proc/thread-self/"

enum {
    VIDEO_MAJOR = 81,
    RING_TRIES = 8,
    MOST_LISTED = 64,
    STATX_FROM_CACHE = 0x4000
};

struct search {
    uintptr_t start, end;
    struct page_holders found;
    bool has_ring, has_fixed_buffers;
};

/* What follows `prefix` in `text`, or NULL. */
static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static void note(struct search *search, enum holder_evidence evidence, const char *name,
                 uintptr_t address, size_t size)
{
    struct page_holders *found = &search->found;
    uintptr_t start = max_size(page_down(address), search->start);
    uintptr_t end = min_size(page_up(address + size), search->end);

    if (!size || start >= end)
        return;
    found->start = found->evidence ? min_size(found->start, start) : start;
    found->end = max_size(found->end, end);
    if (evidence > found->evidence) {
        found->evidence = evidence;
        found->name = name;
    }
}

static void suspect(struct search *search, enum holder_evidence evidence, const char *name)
{
    note(search, evidence, name, search->start, search->end - search->start);
}

static void note_unreadable(struct search *search)
{
    suspect(search, HOLDER_UNKNOWN, "a holder that /proc did not show");
}

/* A buffer keeps its pages after it is dequeued, until it is given another address or freed. */
static void ask_video_queue(struct search *search, int descriptor, unsigned type)
{
    static const char name[] = "a V4L2 device";
    bool planar = V4L2_TYPE_IS_MULTIPLANAR(type), exists = true;

    /* Newer kernels can remove a buffer from the middle of a queue. */
    for (unsigned index = 0; exists || index < VIDEO_MAX_FRAME; index++) {
        struct v4l2_plane planes[VIDEO_MAX_PLANES] = {{0}};
        struct v4l2_buffer buffer = {.index = index, .type = type};

        if (planar) {
            buffer.m.planes = planes;
            buffer.length = COUNT_OF(planes);
        }
        exists = !ioctl(descriptor, VIDIOC_QUERYBUF, &buffer);
        if (!exists) {
            /* An unplugged camera no longer answers, but it no longer writes either. */
            if (errno != EINVAL && errno != ENOTTY && errno != ENODEV)
                suspect(search, HOLDER_POSSIBLE, name);
            continue;
        }
        if (buffer.memory != V4L2_MEMORY_USERPTR)
            return;
        if (!planar)
            note(search, HOLDER_CERTAIN, name, buffer.m.userptr, buffer.length);
        for (size_t i = 0; planar && i < COUNT_OF(planes); i++)
            note(search, HOLDER_CERTAIN, name, planes[i].m.userptr, planes[i].length);
    }
}

static void ask_video_device(struct search *search, int descriptor)
{
    static const struct {
        unsigned type, capabilities;
    } queues[] = {
        {V4L2_BUF_TYPE_VIDEO_CAPTURE, V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_VIDEO_M2M},
        {V4L2_BUF_TYPE_VIDEO_OUTPUT, V4L2_CAP_VIDEO_OUTPUT | V4L2_CAP_VIDEO_M2M},
        {V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE,
         V4L2_CAP_VIDEO_CAPTURE_MPLANE | V4L2_CAP_VIDEO_M2M_MPLANE},
        {V4L2_BUF_TYPE_VIDEO_OUTPUT_MPLANE,
         V4L2_CAP_VIDEO_OUTPUT_MPLANE | V4L2_CAP_VIDEO_M2M_MPLANE},
        {V4L2_BUF_TYPE_VBI_CAPTURE, V4L2_CAP_VBI_CAPTURE},
        {V4L2_BUF_TYPE_VBI_OUTPUT, V4L2_CAP_VBI_OUTPUT},
        {V4L2_BUF_TYPE_SLICED_VBI_CAPTURE, V4L2_CAP_SLICED_VBI_CAPTURE},
        {V4L2_BUF_TYPE_SLICED_VBI_OUTPUT, V4L2_CAP_SLICED_VBI_OUTPUT},
        {V4L2_BUF_TYPE_SDR_CAPTURE, V4L2_CAP_SDR_CAPTURE},
        {V4L2_BUF_TYPE_SDR_OUTPUT, V4L2_CAP_SDR_OUTPUT},
        {13, 0x00800000}, /* metadata in and out, which older headers lack */
        {14, 0x08000000},
    };
    struct v4l2_capability device = {0};

    if (ioctl(descriptor, VIDIOC_QUERYCAP, &device))
        return;
    unsigned capabilities =
        device.capabilities & V4L2_CAP_DEVICE_CAPS ? device.device_caps : device.capabilities;
    for (size_t i = 0; i < COUNT_OF(queues); i++)
        if (capabilities & queues[i].capabilities)
            ask_video_queue(search, descriptor, queues[i].type);
}

/*
 * "UserBufs: N" is followed by N lines like "0: 0x7f00/4096" or "1: <none>". False if they are
 * missing: the kernel leaves them out when it finds the ring locked.
 */
static bool read_fixed_buffers(struct search *search, const char *path)
{
    struct lines lines;

    lines_open(&lines, path);
    const char *count = lines_find(&lines, "UserBufs:");
    long left = count ? strtol(count, NULL, 10) : -1;
    for (const char *line; left > 0 && (line = lines_next(&lines));) {
        char *rest;

        if (strtol(line, &rest, 10) < 0 || rest == line || *rest != ':')
            break;
        left--;
        uintptr_t address = strtoull(rest + 1, &rest, 16);
        if (*rest == '/' && address) {
            search->has_fixed_buffers = true;
            note(search, HOLDER_CERTAIN, "an io_uring", address, strtoull(rest + 1, NULL, 10));
        }
    }
    lines_close(&lines);
    return !left;
}

static void ask_ring(struct search *search, int descriptor)
{
    char path[64];

    search->has_ring = true;
    snprintf(path, sizeof path, PROC "fdinfo/%d", descriptor);
    for (int try = 0; try < RING_TRIES; try++)
        if (read_fixed_buffers(search, path))
            return;
    suspect(search, HOLDER_POSSIBLE, "an io_uring");
}

/* Rules out most descriptors at a tenth of the cost of their names. */
static bool is_plain_or_closed(int descriptor)
{
    struct {
        uint32_t before_mode[7];
        uint16_t mode;
        uint64_t inode, size, rest[26];
    } status = {.mode = 0};
    int type;
    socklen_t type_size = sizeof type;

    if (!syscall(SYS_statx, descriptor, "", AT_EMPTY_PATH | STATX_FROM_CACHE, 0, &status))
        return status.size || S_ISSOCK(status.mode) || S_ISFIFO(status.mode);
    /* Linux 4.9 has no statx. Sockets and pipes are what a server has thousands of. */
    return errno == EBADF || !getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &type_size) ||
           errno == EBADF || fcntl(descriptor, F_GETPIPE_SZ) > 0;
}

/* The name comes before fstat, which can wait for a file server that is a stopped thread. */
static void ask_descriptor(struct search *search, int descriptor)
{
    char path[64], name[64] = "";
    struct stat status;

    if (is_plain_or_closed(descriptor))
        return;
    snprintf(path, sizeof path, PROC "fd/%d", descriptor);
    if (readlink(path, name, sizeof name - 1) < 0)
        return;
    if (after(name, "anon_inode:[io_uring]"))
        ask_ring(search, descriptor);
    /* A copy could wait for its paused thread. It holds no page, so an alias can still be undone.
     */
    else if (after(name, "anon_inode:[userfaultfd]"))
        suspect(search, HOLDER_UNKNOWN, "a userfaultfd");
    else if (strstr(name, "/dev/infiniband/"))
        suspect(search, HOLDER_POSSIBLE, "an RDMA device");
    else if (strstr(name, "/dev/") && !fstat(descriptor, &status) && S_ISCHR(status.st_mode) &&
             major(status.st_rdev) == VIDEO_MAJOR)
        ask_video_device(search, descriptor);
}

/* Any buffer of a queued request on such a file is held, fixed or not. */
static void suspect_direct_file(struct search *search, int descriptor)
{
    int flags = fcntl(descriptor, F_GETFL);

    if (flags >= 0 && (flags & O_DIRECT))
        suspect(search, HOLDER_POSSIBLE, "an io_uring with an O_DIRECT file");
}

typedef void visit_fn(struct search *search, int descriptor);

struct listing {
    struct search *search;
    visit_fn *visit;
    int count, next;
};

static bool visit_listed(int descriptor, void *data)
{
    struct listing *listing = data;

    listing->visit(listing->search, descriptor);
    listing->next = descriptor + 1;
    return ++listing->count == MOST_LISTED;
}

/* Listing a descriptor costs as much as trying twenty numbers, so only the first are listed. */
static void visit_descriptors(struct search *search, visit_fn *visit)
{
    struct listing listing = {search, visit, 0, 0};
    struct rlimit limit = {0};

    if (numbered_entries(PROC "fd", visit_listed, &listing) == SCAN_NONE)
        return;
    long end = read_number(PROC "status", "FDSize:", 0);
    if (end <= 0) {
        /* With no descriptor to spare, all of them are open. */
        if (errno == EMFILE)
            getrlimit(RLIMIT_NOFILE, &limit);
        end = (long)limit.rlim_cur;
        note_unreadable(search);
    }
    for (int descriptor = listing.next; descriptor < end; descriptor++)
        visit(search, descriptor);
}

/* The count covers RDMA, and rings whose descriptor was closed. */
static void ask_pin_count(struct search *search)
{
    long pinned = read_number(PROC "status", "VmPin:", 0);

    if (pinned < 0)
        note_unreadable(search);
    else if (pinned && !search->has_fixed_buffers)
        suspect(search, HOLDER_POSSIBLE, "a driver that has pinned memory (VmPin)");
}

static void ask_aio(struct search *search)
{
    struct vma_reader reader;
    struct vma vma;
    bool found = false;

    /* Most systems have no context at all, which is much cheaper to learn than the mappings. */
    if (!read_number("/proc/sys/fs/aio-nr", "", 0))
        return;
    vma_open(&reader, 0, UINTPTR_MAX);
    while (!found && vma_next(&reader, &vma))
        found = after(vma.name, "/[aio]");
    if (!vma_close(&reader))
        note_unreadable(search);
    if (found)
        suspect(search, HOLDER_POSSIBLE, "a Linux AIO context");
}

struct page_holders page_holders_find(uintptr_t start, uintptr_t end)
{
    struct search search = {.start = page_down(start), .end = page_up(end)};
    int saved = errno;

    visit_descriptors(&search, ask_descriptor);
    if (search.has_ring)
        visit_descriptors(&search, suspect_direct_file);
    ask_pin_count(&search);
    ask_aio(&search);
    errno = saved;
    return search.found;
}
