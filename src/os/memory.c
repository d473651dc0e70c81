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
#include <sys/uio.h>
#include <unistd.h>

enum {
    FEW_PAGES = 8
};

/* Has the kernel add 0 to a word, atomically. That faults for us if the page is read-only. */
static bool is_writable(uintptr_t address)
{
    uint32_t nobody = 0;

    return syscall(SYS_futex, &nobody, FUTEX_WAKE_OP, 0, 0, round_down(address, sizeof nobody),
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0) | 0xfff) >= 0;
}

/* The kernel pins a page for this read, which fails for device pages and past a file's end. */
static bool is_pinnable(uintptr_t address)
{
    char byte;
    struct iovec local = {&byte, 1};
    struct iovec remote = {(void *)address, 1};

    return syscall(SYS_process_vm_readv, syscall(SYS_gettid), &local, 1, &remote, 1, 0) == 1 ||
           errno != EFAULT;
}

/* Most small ranges are touched heap. Proving that costs far less than reading the mappings. */
static bool is_small_heap(uintptr_t start, uintptr_t end)
{
    const uint64_t present = 1ULL << 63;
    const uint64_t file_or_shared = 1ULL << 61;
    size_t count = (page_up(end) - page_down(start)) / page_size();
    uint64_t entries[FEW_PAGES];

    int file = count <= FEW_PAGES ? open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    size_t bytes = count * sizeof *entries;
    off_t offset = (off_t)(start / page_size() * sizeof *entries);
    bool heap = pread(file, entries, bytes, offset) == (ssize_t)bytes;
    close(file);

    for (size_t i = 0; heap && i < count; i++)
        heap = (entries[i] & (present | file_or_shared)) == present &&
               is_writable(max_size(start, page_down(start) + i * page_size()));
    return heap;
}

bool memory_is_on_disk(dev_t device)
{
    static const char in_memory[][16] = {" - tmpfs ", " - ramfs ", " - hugetlbfs ", " - devtmpfs "};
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
    if (!is_pinnable(start))
        return MEMORY_DEVICE;
    if (!is_pinnable(end - 1))
        return MEMORY_INACCESSIBLE;
    if (is_dma_buf(vma))
        return MEMORY_DMA_BUF;
    if (!vma->shared)
        return MEMORY_PRIVATE_FILE;
    return memory_is_on_disk(vma->device) ? MEMORY_SHARED_DISK : MEMORY_SHARED;
}

/* Without /proc, or a descriptor to read it with. Calling it shared keeps its pages in place. */
static struct memory probe_every_page(uintptr_t start, uintptr_t end)
{
    struct memory memory = {MEMORY_SHARED, true};

    for (uintptr_t at = start; at < end; at = page_down(at) + page_size()) {
        memory.writable = memory.writable && is_writable(at);
        if (!memory.writable && !is_pinnable(at))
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
