#include "board/model/second_address.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "board/common/util.h"
#include "board/common/vma.h"

/* A copy of the running function's own frame would be old before it was put in place. */
static bool holds_this_frame(struct span pages)
{
    return (uintptr_t)__builtin_frame_address(0) - pages.start + KIB < pages.size + 2 * KIB;
}

static void *shared_copy(struct span pages)
{
    int file = memfd_create("pinshim-second-address", MFD_CLOEXEC);
    size_t done = 0;
    long step = 1;

    /* Not memcpy: the pages hold their neighbours' bytes too, which a sanitizer guards. */
    while (done < pages.size && step > 0) {
        step = syscall(SYS_write, file, pages.start + done, pages.size - done);
        done += step > 0 ? (size_t)step : 0;
    }
    void *copy = done == pages.size
                     ? mmap(NULL, pages.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
    close(file);
    return copy;
}

static void *share_in_place(struct span pages)
{
    void *copy = shared_copy(pages);

    if (copy == MAP_FAILED ||
        mremap(copy, 0, pages.size, MREMAP_MAYMOVE | MREMAP_FIXED, pages.start) != MAP_FAILED)
        return copy;
    munmap(copy, pages.size);
    return MAP_FAILED;
}

CUresult second_address_make(struct second_address *second, struct span range)
{
    uintptr_t start = round_down(range.start, page_size());
    struct span pages = {start, round_up(range.start + range.size, page_size()) - start};
    struct vma_survey survey;

    if (!vma_survey(pages.start, pages.size, &survey) || survey.hole || survey.unreadable)
        return CUDA_ERROR_INVALID_VALUE;
    if ((survey.shared ? survey.count > 1 : survey.read_only) || holds_this_frame(pages))
        return CUDA_ERROR_NOT_SUPPORTED;

    void *mapping = survey.shared ? mremap((void *)start, 0, pages.size, MREMAP_MAYMOVE)
                                  : share_in_place(pages);
    if (mapping == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *second = (struct second_address){pages, (uintptr_t)mapping - start, !survey.shared};
    return CUDA_SUCCESS;
}

__attribute__((no_sanitize_address)) static bool same_pages(struct span pages, volatile char *other)
{
    const volatile char *first = (char *)pages.start;
    struct vma_survey survey;

    if (!vma_survey(pages.start, pages.size, &survey) || survey.hole || survey.unreadable ||
        survey.count > 1 || *first != *other)
        return false;
    *other ^= 1;
    bool same = *first == *other;
    *other ^= 1;
    return same;
}

/* A driver leaves the program's mappings alone, and so the advice that they were given. */
static bool has_sequential_advice(uintptr_t page)
{
    FILE *file = fopen("/proc/self/smaps", "re");
    bool is_it = false, has = false;

    for (char line[PATH_MAX + 128], *rest; file && fgets(line, sizeof line, file);) {
        uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-')
            is_it = start <= page && page < strtoul(rest + 1, NULL, 16);
        has |= is_it && !strncmp(line, "VmFlags:", 8) && strstr(line, " sr");
    }
    if (file)
        fclose(file);
    return has;
}

void second_address_drop(const struct second_address *second)
{
    struct span pages = second->pages;
    char *mapping = (char *)(pages.start + second->distance);

    if (second->was_private && !holds_this_frame(pages) && same_pages(pages, mapping)) {
        void *copy =
            mmap(NULL, pages.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (copy != MAP_FAILED && has_sequential_advice(pages.start))
            syscall(SYS_madvise, copy, pages.size, (long)MADV_SEQUENTIAL);
        if (copy != MAP_FAILED && mremap(memcpy(copy, mapping, pages.size), pages.size, pages.size,
                                         MREMAP_MAYMOVE | MREMAP_FIXED, pages.start) == MAP_FAILED)
            munmap(copy, pages.size);
    }
    if (pages.size)
        munmap(mapping, pages.size);
}
