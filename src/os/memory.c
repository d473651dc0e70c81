#include "os/memory.h"

#include "os/pages.h"
#include "os/vma.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define PAGE_IS_PRESENT (1ULL << 63)
#define PAGE_IS_SHARED (1ULL << 61) /* or a file's */
enum {
    FEW_PAGES = 8
};

/*
 * The kernel pins the page of a shared futex for a moment, and touches no byte. This moves nobody
 * to that futex, from one of ours whose value is not the expected one. Returns 0 or the error.
 */
static int try_as_futex(int operation, uintptr_t address)
{
    static uint32_t nobody = 1;

    return syscall(SYS_futex, &nobody, operation, 1, 0L, page_down(address), 0) < 0 ? errno : 0;
}

/* Not by FUTEX_WAKE_OP: on arm64 before Linux 4.9.169, that spins on a word that holds -EFAULT. */
static bool is_writable(uintptr_t address)
{
    return try_as_futex(FUTEX_CMP_REQUEUE_PI, address) == EAGAIN;
}

void memory_touch(uintptr_t address)
{
    is_writable(address);
}

static bool read_page_map(uintptr_t address, uint64_t *entries, size_t count)
{
    int file = open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    size_t bytes = count * sizeof *entries;
    off_t offset = (off_t)(address / page_size() * sizeof *entries);

    if (file < 0)
        return false;
    bool complete = pread(file, entries, bytes, offset) == (ssize_t)bytes;
    close(file);
    return complete;
}

/*
 * False for a device's pages, and past a file's end. A futex also fails on a page that belongs to
 * no file, such as a camera's; but it has then faulted that in, and a device's never show as such.
 */
static bool is_pinnable(const struct vma *vma, uintptr_t address)
{
    uint64_t entry, ordinary = PAGE_IS_PRESENT | (vma->shared ? PAGE_IS_SHARED : 0);

    if (try_as_futex(FUTEX_CMP_REQUEUE, address) != EFAULT)
        return true;
    return read_page_map(address, &entry, 1) ? (entry & ordinary) == ordinary
                                             : pages_are_readable(address, 1);
}

/* Most small ranges are touched heap. Proving that costs far less than reading the mappings. */
static bool is_small_heap(uintptr_t start, uintptr_t end)
{
    size_t count = (page_up(end) - page_down(start)) / page_size();
    uint64_t entries[FEW_PAGES];
    bool heap = count <= FEW_PAGES && read_page_map(start, entries, count);

    for (size_t i = 0; heap && i < count; i++)
        heap = (entries[i] & (PAGE_IS_PRESENT | PAGE_IS_SHARED)) == PAGE_IS_PRESENT &&
               is_writable(start + i * page_size());
    return heap;
}

bool memory_is_on_disk(dev_t device)
{
    static const char in_memory[][16] = {" - tmpfs ", " - ramfs ", " - hugetlbfs ", " - devtmpfs ",
                                         " - sysfs "};
    struct lines lines;
    char number[32];
    bool disk = major(device) != 0;

    /* Only the mount table tells tmpfs from btrfs or NFS. The kernel's own tmpfs is not in it. */
    if (disk)
        return true;
    snprintf(number, sizeof number, " 0:%u /", minor(device));
    lines_open(&lines, "/proc/thread-self/mountinfo");
    for (char *line; (line = lines_next(&lines));) {
        if (!strstr(line, number))
            continue;
        disk = true;
        for (size_t i = 0; i < COUNT_OF(in_memory); i++)
            disk &= !strstr(line, in_memory[i]);
        break;
    }
    lines_close(&lines);
    return disk;
}

/* nvmap's have ordinary pages behind them, so only the name tells. */
static bool is_dma_buf(const struct vma *vma)
{
    static const char names[][20] = {"anon_inode:dmabuf", "/dmabuf", "/dev/nvmap"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strncmp(vma->name, names[i], strlen(names[i])))
            return true;
    return false;
}

static enum memory_kind kind_of(const struct vma *vma, uintptr_t start, uintptr_t end)
{
    if (!(vma->protection & (PROT_READ | PROT_WRITE)))
        return MEMORY_INACCESSIBLE;
    if (vma_is_anonymous(vma) && strncmp(vma->name, "[v", 2) != 0)
        return MEMORY_PRIVATE;
    /* A futex would pin the page for writing, and so change the file's time. */
    if (memory_is_on_disk(vma->device)) {
        if (!pages_are_readable(end - 1, 1))
            return MEMORY_INACCESSIBLE;
        return vma->shared ? MEMORY_SHARED_DISK : MEMORY_PRIVATE_FILE;
    }
    if (!is_pinnable(vma, start))
        return MEMORY_DEVICE;
    if (!is_pinnable(vma, end - 1))
        return MEMORY_INACCESSIBLE;
    if (is_dma_buf(vma))
        return MEMORY_DMA_BUF;
    return vma->shared ? MEMORY_SHARED : MEMORY_PRIVATE_FILE;
}

/* Without /proc, or a descriptor to read it with. Calling it shared keeps its pages in place. */
static struct memory probe_every_page(uintptr_t start, uintptr_t end)
{
    struct memory memory = {MEMORY_SHARED, true};

    for (uintptr_t at = start; at < end; at = page_down(at) + page_size()) {
        memory.writable = memory.writable && is_writable(at);
        if (!memory.writable && !pages_are_readable(at, 1))
            return (struct memory){MEMORY_INACCESSIBLE, false};
    }
    return memory;
}

struct memory memory_inspect(uintptr_t start, uintptr_t end,
                             void (*shared_part)(uintptr_t address, void *data), void *data)
{
    struct memory memory = {MEMORY_PRIVATE, true};
    struct vma_reader reader;
    struct vma vma;
    uintptr_t covered = start;

    if (is_small_heap(start, end))
        return memory;

    vma_open(&reader, start, end);
    while (vma_next(&reader, &vma) && vma.start <= covered) {
        enum memory_kind kind = kind_of(&vma, covered, min_size(vma.end, end));
        memory.kind = kind > memory.kind ? kind : memory.kind;
        memory.writable &= (vma.protection & PROT_WRITE) != 0;
        if (vma.shared && shared_part)
            shared_part(covered, data);
        covered = vma.end;
    }
    if (!vma_close(&reader) && pages_are_mapped(start, end))
        return probe_every_page(start, end);
    return covered >= end ? memory : (struct memory){MEMORY_INACCESSIBLE, false};
}

const char *memory_kind_name(enum memory_kind kind)
{
    static const char names[][32] = {"memory",
                                     "private memory",
                                     "a private file mapping",
                                     "a shared mapping",
                                     "a shared mapping of a disk file",
                                     "a dma-buf",
                                     "a device's pages",
                                     "inaccessible memory"};

    return names[kind];
}
