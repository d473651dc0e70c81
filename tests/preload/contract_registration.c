/* What a desktop driver answers to register and unregister. It must hold under every strategy. */
#include "sample.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

SAMPLE_TEST(register_rejects_bad_arguments)
{
    EXPECT_INVALID(cu.MemHostRegister(NULL, sample->size, sample->flags));
    EXPECT_INVALID(cu.MemHostRegister(sample->start, 0, sample->flags));
    EXPECT_INVALID(cu.MemHostRegister(sample->start, SIZE_MAX, sample->flags));
    EXPECT_INVALID(cu.MemHostRegister(sample->start, sample->size, sample->flags | 0x100));
}

SAMPLE_TEST(register_rejects_ram_as_io_memory)
{
    CUresult result = cu.MemHostRegister(sample->start, sample->size,
                                         sample->flags | CU_MEMHOSTREGISTER_IOMEMORY);
    EXPECT_INVALID(result);
}

SAMPLE_TEST(register_rejects_inaccessible_pages)
{
    uint8_t *pages[] = {page_of(sample->start), page_of(sample->start + sample->size / 2),
                        page_of(sample->start + sample->size - 1)};
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        EXPECT_OK(mprotect(pages[i], page_size(), PROT_NONE));
        EXPECT_INVALID(cu.MemHostRegister(sample->start, sample->size, sample->flags));
        EXPECT_INVALID(cu.MemHostRegister(sample->start, sample->size,
                                          sample->flags | CU_MEMHOSTREGISTER_READ_ONLY));
        EXPECT_OK(mprotect(pages[i], page_size(), PROT_READ));
        EXPECT_INVALID(cu.MemHostRegister(sample->start, sample->size, sample->flags));
        EXPECT_OK(mprotect(pages[i], page_size(), PROT_READ | PROT_WRITE));
    }
    sample_expect_usable(sample);
}

static void map_again(uint8_t *start, size_t size)
{
    EXPECT(mmap(start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) == start);
}

SAMPLE_TEST(register_rejects_a_hole)
{
    uint8_t *hole = page_of(sample->start + sample->size / 2);
    EXPECT_OK(munmap(hole, page_size()));
    EXPECT_INVALID(cu.MemHostRegister(sample->start, sample->size, sample->flags));
    map_again(hole, page_size());
}

SAMPLE_TEST(the_drivers_own_memory_is_rejected)
{
    void *pinned = NULL, *device = (void *)(uintptr_t)fixture_device_memory(sample->size);
    EXPECT_INVALID(cu.MemHostRegister(device, sample->size, sample->flags));
    EXPECT_OK(cu.MemHostAlloc(&pinned, sample->size, 0));
    EXPECT_INVALID(cu.MemHostRegister(pinned, sample->size, sample->flags));
    EXPECT_INVALID(cu.MemHostUnregister(pinned));
    EXPECT_OK(cu.MemFreeHost(pinned));
}

SAMPLE_TEST(register_takes_read_only_pages_with_the_flag)
{
    uint8_t *first = page_of(sample->start);
    pattern_fill(sample->start, sample->size, 1);
    EXPECT_OK(mprotect(first, (size_t)(sample->start + sample->size - first), PROT_READ));
    EXPECT_INVALID(cu.MemHostRegister(sample->start, sample->size, sample->flags));
    fixture_register(sample->start, sample->size, sample->flags | CU_MEMHOSTREGISTER_READ_ONLY);
    expect_uploads(sample->start, sample->size);
    EXPECT_OK(cu.MemHostUnregister(sample->start));
    EXPECT_PATTERN(sample->start, sample->size, 1);
}

SAMPLE_TEST(register_takes_the_stack)
{
    if (getenv("PINSHIM_TEST_EMULATOR") && page_size() > 4096)
        test_skip("qemu only pretends to have large pages");

    /* Far enough from the stack's end for whole pages of any size around it. */
    uint8_t stack[192 * KIB];
    struct sample on_stack = {stack + 64 * KIB + 3, sample->size < MIB ? 4 : 40000, sample->flags};
    sample_expect_usable(&on_stack);
}

static void expect_file_usable(const struct sample *sample, int file, int sharing)
{
    size_t size = (sample->size / page_size() + 1) * page_size();
    EXPECT_OK(ftruncate(file, (off_t)size));
    uint8_t *start =
        mmap(pages_map(size), size, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, file, 0);
    EXPECT(start != MAP_FAILED);
    close(file);
    sample_expect_usable(&(struct sample){start + 16, sample->size, sample->flags});
}

SAMPLE_TEST(register_takes_shared_tmpfs)
{
    expect_file_usable(sample, memfd_create("sample", 0), MAP_SHARED);
}

SAMPLE_TEST(register_takes_a_private_file_mapping)
{
    expect_file_usable(sample, disk_file(0), MAP_PRIVATE);
}

SAMPLE_TEST(register_rejects_a_shared_disk_file)
{
    int file = disk_file(sample->size);
    uint8_t *start = mmap(pages_map(sample->size), sample->size, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_FIXED, file, 0);
    close(file);
    EXPECT_INVALID(cu.MemHostRegister(start, sample->size, sample->flags));
}

SAMPLE_TEST(register_rejects_any_overlap)
{
    uint8_t *start = sample->start, *end = start + sample->size;
    fixture_register(start, sample->size, sample->flags);
    EXPECT_TAKEN(cu.MemHostRegister(start, sample->size, sample->flags));
    EXPECT_TAKEN(cu.MemHostRegister(start + sample->size / 2, 1, 0));
    EXPECT_TAKEN(cu.MemHostRegister(start - 8, 9, 0));
    EXPECT_TAKEN(cu.MemHostRegister(end - 1, 9, 0));
    EXPECT_TAKEN(cu.MemHostRegister(start - 8, sample->size + 16, 0));
    expect_round_trip(start, sample->size);
}

SAMPLE_TEST(register_rejects_a_large_range_around_a_small_one)
{
    fixture_register(sample->start + sample->size - 20, 10, 0);
    EXPECT_TAKEN(cu.MemHostRegister(sample->start, sample->size, sample->flags));
    EXPECT_UNKNOWN(cu.MemHostUnregister(sample->start));
    expect_round_trip(sample->start + sample->size - 20, 10);
}

SAMPLE_TEST(neighbours_on_a_page_are_independent)
{
    uint8_t *before = sample->start - 8, *after = sample->start + sample->size;
    fixture_register(before, 8, sample->flags);
    fixture_register(sample->start, sample->size, sample->flags);
    fixture_register(after, 8, sample->flags);
    EXPECT_OK(cu.MemHostUnregister(before));
    expect_round_trip(sample->start, sample->size);
    EXPECT_OK(cu.MemHostUnregister(sample->start));
    expect_round_trip(after, 8);
    EXPECT_OK(cu.MemHostUnregister(after));
}

SAMPLE_TEST(a_registration_outlives_its_mapping)
{
    uint8_t *first = page_of(sample->start);
    fixture_register(sample->start, sample->size, sample->flags);
    map_again(first, (size_t)(sample->start + sample->size - first));
    pattern_fill(sample->start, sample->size, 5);
    EXPECT_TAKEN(cu.MemHostRegister(sample->start, sample->size, sample->flags));
    EXPECT_OK(cu.MemHostUnregister(sample->start));
    EXPECT_PATTERN(sample->start, sample->size, 5);
}

static void expect_capture_invalidated(CUstream stream, CUresult result)
{
    CUgraph graph = NULL;
    CUresult ended = cu.StreamEndCapture(stream, &graph);
    EXPECT_EQ(result, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EXPECT_EQ(ended, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

SAMPLE_TEST(a_global_capture_forbids_register)
{
    CUstream stream = fixture_stream();
    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    expect_capture_invalidated(stream,
                               cu.MemHostRegister(sample->start, sample->size, sample->flags));
    EXPECT_UNKNOWN(cu.MemHostUnregister(sample->start));
}

SAMPLE_TEST(a_global_capture_forbids_unregister)
{
    CUstream stream = fixture_stream();
    fixture_register(sample->start, sample->size, sample->flags);
    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    expect_capture_invalidated(stream, cu.MemHostUnregister(sample->start));
    EXPECT_OK(cu.MemHostUnregister(sample->start));
}

static void leave_every_context(void)
{
    for (CUcontext current; cu.CtxGetCurrent(&current) == CUDA_SUCCESS && current;)
        EXPECT_OK(cu.CtxSetCurrent(NULL));
}

/* Finalizers unregister from threads that have none. */
SAMPLE_TEST(only_unregister_works_without_a_context)
{
    CUcontext current = NULL;
    CUdeviceptr device = 0;
    unsigned flags = 0;
    leave_every_context();
    EXPECT_EQ(cu.MemHostRegister(sample->start, sample->size, sample->flags),
              CUDA_ERROR_INVALID_CONTEXT);
    fixture_context();
    fixture_register(sample->start, sample->size, sample->flags);

    leave_every_context();
    EXPECT_EQ(cu.MemHostRegister(sample->start, sample->size, sample->flags),
              CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cu.MemHostGetFlags(&flags, sample->start), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(
        fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, client_address(sample->start)),
        sample->size);
    EXPECT_EQ(cu.MemHostGetDevicePointer(&device, sample->start, 0), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_OK(cu.MemHostUnregister(sample->start));
    EXPECT_OK(cu.CtxGetCurrent(&current));
    EXPECT(current == NULL);
}

struct doomed {
    const struct sample *sample;
    CUcontext context;
    CUresult registered, unregistered;
};

static void *register_while_cancelled(void *argument)
{
    struct doomed *doomed = argument;
    const struct sample *sample = doomed->sample;
    cu.CtxSetCurrent(doomed->context);
    pthread_cancel(pthread_self());
    doomed->registered = cu.MemHostRegister(sample->start, sample->size, sample->flags);
    doomed->unregistered = cu.MemHostUnregister(sample->start);
    pthread_testcancel();
    return NULL;
}

/* The shim reads files and waits on locks, where a cancelled thread would leave a range claimed. */
SAMPLE_TEST(a_pending_cancellation_does_not_cut_a_call_short)
{
    if (!shim_is_loaded())
        test_skip("a driver alone makes no such promise");
    sim_require();
    struct doomed doomed = {sample, fixture_context(), -1, -1};
    pthread_t thread;
    void *outcome = NULL;
    EXPECT_OK(pthread_create(&thread, NULL, register_while_cancelled, &doomed));
    EXPECT_OK(pthread_join(thread, &outcome));
    EXPECT_OK(doomed.registered);
    EXPECT_OK(doomed.unregistered);
    EXPECT(outcome == PTHREAD_CANCELED);
    sample_expect_usable(sample);
}

SAMPLE_TEST(unregister_takes_only_the_start)
{
    EXPECT_UNKNOWN(cu.MemHostUnregister(sample->start));
    fixture_register(sample->start, sample->size, sample->flags);
    EXPECT_INVALID(cu.MemHostUnregister(NULL));
    EXPECT_INVALID(cu.MemHostUnregister(sample->start + 1));
    /* One of these is where a piece of a chunked range starts. */
    for (uint8_t *page = page_of(sample->start + sample->size - 1); page > sample->start;
         page -= page_size())
        EXPECT_INVALID(cu.MemHostUnregister(page));
    EXPECT_UNKNOWN(cu.MemHostUnregister(page_of(sample->start)));
    EXPECT_OK(cu.MemHostUnregister(sample->start));
    EXPECT_UNKNOWN(cu.MemHostUnregister(sample->start));
}

SAMPLE_TEST(registered_memory_cannot_be_freed)
{
    fixture_register(sample->start, sample->size, sample->flags);
    EXPECT_INVALID(cu.MemFreeHost(sample->start));
    CUdeviceptr device = fixture_device_pointer(sample->start);
    EXPECT_INVALID(cu.MemFreeHost((void *)(uintptr_t)device));
    EXPECT_INVALID(cu.MemFree(device));
    expect_round_trip(sample->start, sample->size);
}
