/* Memory that is more than private pages keeps its nature: files, peers, stacks and devices. */
#include "process.h"
#include "work.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#define STACK_ARRAY (192 * KIB)

static void check_shared(struct buffer *buffer)
{
    off_t offset = buffer->host - buffer->pages;
    uint8_t *plain = pages_map(buffer->size), *peer = pages_map(buffer->pages_size);
    EXPECT_EQ(mmap(peer, buffer->pages_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                   buffer->file, 0),
              peer);
    peer += offset;
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);

    pattern_fill(peer, buffer->size, 1);
    buffer_expect_on_gpu(buffer, 1);
    pattern_fill(plain, buffer->size, 2);
    EXPECT_EQ(pwrite(buffer->file, plain, buffer->size, offset), buffer->size);
    buffer_expect_on_gpu(buffer, 2);

    buffer_fill_by_gpu(buffer, 3);
    EXPECT_PATTERN(peer, buffer->size, 3);
    EXPECT_EQ(pread(buffer->file, plain, buffer->size, offset), buffer->size);
    EXPECT_PATTERN(plain, buffer->size, 3);

    buffer_unregister(buffer);
    pattern_fill(buffer->host, buffer->size, 4);
    EXPECT_PATTERN(peer, buffer->size, 4);
}

TEST(a_shared_mapping_stays_shared_with_its_file_and_peers)
{
    for_each_shape(SHAPE_SHARED, check_shared);
}

static void check_private_file(struct buffer *buffer)
{
    uint8_t *contents = pages_map(buffer->pages_size);
    buffer_register(buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(buffer, 5);
    buffer_unregister(buffer);
    EXPECT_PATTERN(buffer->host, buffer->size, 5);
    EXPECT_EQ(pread(buffer->file, contents, buffer->pages_size, 0), buffer->pages_size);
    EXPECT_BYTES(contents, pages_map(buffer->pages_size), buffer->pages_size);
    EXPECT_TEXT(vma_at(buffer->host + buffer->size / 2).name, "coherence");
}

TEST(a_private_file_mapping_leaves_its_file_alone)
{
    for_each_shape(SHAPE_FILE, check_private_file);
}

TEST(one_range_over_private_and_shared_pages)
{
    const size_t part = 64 * KIB;
    fixture_context();
    struct buffer buffer = buffer_create(SHAPE_ALIGNED);
    uint8_t *middle = buffer.pages + 2 * part, *contents = pages_map(part);
    int file = memory_file(part);
    EXPECT_EQ(mmap(middle, part, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0), middle);

    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(&buffer, 6);
    EXPECT_PATTERN(buffer.host, buffer.size, 6);
    EXPECT_EQ(pread(file, contents, part, 0), part);
    close(file);
    EXPECT_BYTES(contents, middle, part);
    buffer_unregister(&buffer);
    EXPECT_PATTERN(buffer.host, buffer.size, 6);
    EXPECT_TEXT(vma_at(middle).access, "rw-s");
}

static void scribble_in_child(void *argument)
{
    struct buffer *buffer = argument;
    EXPECT_PATTERN(buffer->host, buffer->size, 8);
    memset(buffer->host, 0, buffer->size);
}

static void *check_own_stack(void *unused)
{
    uint64_t array[STACK_ARRAY / sizeof(uint64_t)];
    struct buffer buffer = {.host = (uint8_t *)array, .size = sizeof array};
    pattern_fill(array, sizeof array, 7);
    fixture_context();
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_expect_on_gpu(&buffer, 7);
    buffer_fill_by_gpu(&buffer, 8);
    EXPECT_PATTERN(array, sizeof array, 8);
    EXPECT_OK(child_finish(child_start(scribble_in_child, &buffer)));
    buffer_unregister(&buffer);
    EXPECT_PATTERN(array, sizeof array, 8);
    return unused;
}

TEST(an_array_on_the_main_stack)
{
    check_own_stack(NULL);
}

TEST(an_array_on_a_threads_stack)
{
    fixture_kernels();
    pthread_join(thread_start(check_own_stack, NULL), NULL);
}

static uint32_t __attribute__((noinline)) use_stack(uint32_t seed)
{
    uint8_t frame[2 * STACK_ARRAY];
    pattern_fill(frame, sizeof frame, seed);
    work_delay(NULL);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_PATTERN(frame, sizeof frame, seed);
    return frame[0];
}

static void __attribute__((noinline)) register_and_return(uintptr_t *address)
{
    uint64_t array[STACK_ARRAY / sizeof(uint64_t)];
    struct buffer buffer = {.host = (uint8_t *)array, .size = sizeof array};
    buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
    buffer_fill_by_gpu(&buffer, 9);
    /* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): the mistake under test */
    *address = (uintptr_t)array;
}

/* The driver's frames and the shim's own then lie inside the registered range. */
static void *check_dead_frame(void *unused)
{
    uintptr_t address;
    fixture_context();
    register_and_return(&address);
    use_stack(10);
    work_delay(NULL);
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(cu.MemHostUnregister((void *)address));
    use_stack(11);
    return unused;
}

TEST(a_stack_frame_that_ended_while_registered)
{
    check_dead_frame(NULL);
    pthread_join(thread_start(check_dead_frame, NULL), NULL);
}

static void keep_kernel_page(const struct vma *vma, void *found)
{
    if (strcmp(vma->name, "[vvar]") == 0)
        *(struct vma *)found = *vma;
}

/* The kernel reads another process's page by pinning it, as a driver would. */
static bool can_be_pinned(void *page)
{
    char byte;
    struct iovec to = {&byte, 1}, from = {page, 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

/* Every process has the kernel's clock page, which most kernels map as they do a device's. */
TEST(device_pages_are_never_replaced)
{
    struct vma before = {0};
    fixture_context();
    sim_require(); /* a real driver may hang on read-only pages that are not anonymous */
    for_each_vma(keep_kernel_page, &before);
    if (!before.start)
        test_skip("this process has no [vvar] mapping");

    void *page = (void *)before.start;
    const unsigned flags[] = {0, CU_MEMHOSTREGISTER_READ_ONLY, CU_MEMHOSTREGISTER_IOMEMORY};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        test_note("flags %u", flags[i]);
        CUresult result =
            cu.MemHostRegister(page, page_size(), flags[i] | CU_MEMHOSTREGISTER_DEVICEMAP);
        struct vma during = vma_at(page);
        if (result == CUDA_SUCCESS)
            cu.MemHostUnregister(page);
        if (flags[i] != CU_MEMHOSTREGISTER_READ_ONLY || !can_be_pinned(page))
            EXPECT_NE(result, CUDA_SUCCESS);
        EXPECT_TEXT(during.name, "[vvar]");
        EXPECT_EQ(during.end, before.end);
    }
}
