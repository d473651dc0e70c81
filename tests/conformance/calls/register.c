/* Which memory registers, and what unregister and the device pointer say about it. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "families.h"
#include "scene.h"

enum {
    READ_WRITE = PROT_READ | PROT_WRITE,
    MAPPED = CU_MEMHOSTREGISTER_DEVICEMAP
};

/* A range that registers is also uploaded, asked for its flags and unregistered. */
static void try_range(const char *name, void *start, size_t size, unsigned flags)
{
    CUresult result = cu.MemHostRegister(start, size, flags);
    unsigned reported = 0;

    if (result != CUDA_SUCCESS) {
        answer_code(name, result);
        return;
    }
    CUresult upload = cu.MemcpyHtoD(gpu, start, size);
    NEED(cu.MemHostGetFlags(&reported, start));
    CUresult unregister = cu.MemHostUnregister(start);
    answer(name, "0 flags %u upload %d gpu %08x unregister %d host %08x", reported, upload,
           gpu_digest(size), unregister, digest(start, size));
}

static void try_arguments(size_t size)
{
    unsigned char *pages = pages_map(size);

    try_range("null", NULL, size, 0);
    try_range("size 0", pages, 0, 0);
    try_range("size SIZE_MAX", pages, SIZE_MAX, 0);
    try_range("unknown flag", pages, size, 0x100);
    try_range("memory as IOMEMORY", pages, size, CU_MEMHOSTREGISTER_IOMEMORY);
    for (unsigned flags = 0; flags <= 3; flags++)
        try_range(text("flags %u", flags), pages, size, flags);
    try_range("unaligned", pages + 3, size - 10, MAPPED);
    try_range("one byte", pages + 5, 1, MAPPED);
    answer_code("first form", cu.MemHostRegister_v1(pages, size, 0));
    answer_code("first form, unregister", cu.MemHostUnregister(pages));
    pages_unmap(pages, size);
}

static void try_protections(size_t size)
{
    unsigned char *pages = pages_map(size);
    unsigned char *late_page = pages + size - 2 * BIG_PAGE;

    try_range("writable pages, READ_ONLY", pages, size, CU_MEMHOSTREGISTER_READ_ONLY);
    NEED(mprotect(late_page, BIG_PAGE, PROT_READ));
    try_range("one read-only page", pages, size, 0);
    NEED(mprotect(late_page, BIG_PAGE, PROT_NONE));
    try_range("one PROT_NONE page", pages, size, 0);
    try_range("one PROT_NONE page, READ_ONLY", pages, size, CU_MEMHOSTREGISTER_READ_ONLY);
    NEED(mprotect(pages, size, PROT_READ));
    try_range("read-only pages", pages, size, MAPPED);
    try_range("read-only pages, READ_ONLY", pages, size, CU_MEMHOSTREGISTER_READ_ONLY);
    try_range("read-only pages, READ_ONLY and DEVICEMAP", pages, size,
              CU_MEMHOSTREGISTER_READ_ONLY | MAPPED);
    NEED(mprotect(pages, size, READ_WRITE));
    pages_unmap(late_page, BIG_PAGE);
    try_range("over a hole", pages, size, 0);
    try_range("up to the hole", pages, size - 2 * BIG_PAGE, 0);
    pages_unmap(pages, size - 2 * BIG_PAGE);
    pages_unmap(late_page + BIG_PAGE, BIG_PAGE);
}

static void try_file(const char *name, int descriptor, int sharing, size_t size)
{
    NEED(ftruncate(descriptor, (off_t)size));
    void *pages = mmap(NULL, size, READ_WRITE, sharing, descriptor, 0);
    NEED(pages == MAP_FAILED);
    fill(pages, size, 1);
    try_range(name, pages, size, MAPPED);
    pages_unmap(pages, size);
}

static void try_kinds(size_t size)
{
    FILE *file = tmpfile();
    int shared_memory = memfd_create("conformance", 0);
    void *pinned = NULL;

    NEED(!file || shared_memory < 0);
    try_file("private file mapping", fileno(file), MAP_PRIVATE, size);
    try_file("shared tmpfs mapping", shared_memory, MAP_SHARED, size);
    fclose(file);
    close(shared_memory);

    try_range("device memory", (void *)(uintptr_t)gpu, size, 0);
    NEED(cu.MemHostAlloc(&pinned, size, CU_MEMHOSTALLOC_DEVICEMAP));
    try_range("pinned memory", pinned, size, 0);
    answer_code("unregister pinned memory", cu.MemHostUnregister(pinned));
    NEED(cu.MemFreeHost(pinned));
}

static void try_replaced_pages(size_t size)
{
    unsigned char *pages = pages_map(size);

    NEED(cu.MemHostRegister(pages, size, MAPPED));
    NEED(mmap(pages, size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != pages);
    fill(pages, size, 2);
    try_range("pages replaced while registered", pages, size, 0);
    answer_code("unregister replaced pages", cu.MemHostUnregister(pages));
    try_range("the new pages", pages, size, 0);
    answer_code("unregister twice", cu.MemHostUnregister(pages));
    pages_unmap(pages, size);
}

static void try_registered_range(void)
{
    unsigned char *end = range.host + range.size;
    CUdeviceptr address = 0;

    answer_code("again", cu.MemHostRegister(range.host, range.size, 0));
    answer_code("inside", cu.MemHostRegister(range.host + range.size / 2, 10, 0));
    answer_code("over the start", cu.MemHostRegister(range.host - 10, 11, 0));
    answer_code("over the end", cu.MemHostRegister(end - 1, 11, 0));
    answer_code("around", cu.MemHostRegister(range.host - 10, range.size + 20, 0));
    answer_code("again, unknown flag", cu.MemHostRegister(range.host, range.size, 0x100));
    try_range("the bytes before", range.host - 50, 50, MAPPED);
    try_range("the bytes after", end, 50, MAPPED);

    answer_code("unregister the second byte", cu.MemHostUnregister(range.host + 1));
    answer_code("unregister the last byte", cu.MemHostUnregister(end - 1));
    answer_code("unregister the end", cu.MemHostUnregister(end));
    answer_code("unregister the page", cu.MemHostUnregister(range.pages));
    answer_code("cuMemFreeHost", cu.MemFreeHost(range.host));
    answer_code("cuMemFree", cu.MemFree(range.address));

    answer_code("device pointer, before", cu.MemHostGetDevicePointer(&address, range.host - 1, 0));
    answer_code("device pointer, end", cu.MemHostGetDevicePointer(&address, end, 0));
    answer_code("device pointer, flags 1", cu.MemHostGetDevicePointer(&address, range.host, 1));
    answer_code("device pointer, null result", cu.MemHostGetDevicePointer(NULL, range.host, 0));
    CUresult result = cu.MemHostGetDevicePointer(&address, end - 1, 0);
    CUdeviceptr start = range_device_address();
    answer("device pointer, last byte", "%d offset %lld, start at %llu of 256", result,
           (long long)(address - start), start % 256);
    result = cu.MemHostGetDevicePointer(&address, (void *)(uintptr_t)(start + 7), 0);
    answer("device pointer of the device pointer" SAME_ADDRESS, "%d same %s", result,
           yes_or_no(address == start + 7));
    answer("device pointer is the host pointer" SAME_ADDRESS, "%s",
           yes_or_no(start == client_address(range.host)));
    BLOCKING("still whole", cu.MemcpyHtoD(gpu, range.host, range.size));
}

static void try_size(const char *name, size_t size)
{
    transcript_subject(name);
    try_arguments(size);
    try_protections(size);
    try_kinds(size);
    try_replaced_pages(size);
}

void register_calls(void)
{
    unsigned char on_stack[40000];
    CUdeviceptr address = 0;

    fill(on_stack, sizeof on_stack, 3);
    try_range("on the stack", on_stack, sizeof on_stack, MAPPED);
    answer_code("unregister null", cu.MemHostUnregister(NULL));
    answer_code("unregister unknown memory", cu.MemHostUnregister(on_stack));
    answer_code("unregister device memory", cu.MemHostUnregister((void *)(uintptr_t)gpu));
    answer_code("device pointer, unknown", cu.MemHostGetDevicePointer(&address, on_stack, 0));
    answer_code("device pointer, null", cu.MemHostGetDevicePointer(&address, NULL, 0));
    try_size("medium", 4 * BIG_PAGE);
    try_size("large", LARGE / BIG_PAGE * BIG_PAGE);
    for_each_subject(try_registered_range);
}
