/*
 * Failures that people have reported. Each case sets up the board that shows one, and expects the
 * failure without the shim and the right result with it. The two that need a runtime are in
 * tests/preload/runtimes.c.
 */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The driver reads its board when it is loaded, and each case has a process of its own. */
static void start_board(const char *board, const char *variable, const char *value)
{
    setenv("PINSHIM_BOARD", board, 1);
    if (variable)
        setenv(variable, value, 1);
    fixture_context();
}

static bool asked_for(const char *variable)
{
    return shim_is_loaded() && setting_is(variable, "1");
}

/* Registers, and returns whether that was meant to work. */
static bool expect_refusal_unless(bool rescued, int refusal, void *start, size_t size,
                                  unsigned flags)
{
    EXPECT_EQ(cu.MemHostRegister(start, size, flags), rescued ? CUDA_SUCCESS : refusal);
    return rescued;
}

TEST_ALONE(a_kernel_writes_a_callers_buffer_on_nano)
{
    size_t size = 300001;
    uint8_t *buffer = malloc(size);
    test_defer(free, buffer);
    start_board("nano", NULL, NULL);
    if (!expect_refusal_unless(shim_is_loaded(), CUDA_ERROR_NOT_SUPPORTED, buffer, size,
                               CU_MEMHOSTREGISTER_DEVICEMAP))
        return;
    expect_kernel_reaches(buffer, size);
    EXPECT_OK(cu.MemHostUnregister(buffer));
}

static void check_ceiling(const char *code_text, int code)
{
    size_t size = 40 * MIB;
    uint8_t *bytes = pages_map(size);
    setenv("PINSHIM_BOARD_REFUSAL", code_text, 1);
    start_board("desktop", "PINSHIM_BOARD_MAX_RANGE", "16M");
    if (!expect_refusal_unless(shim_is_loaded(), code, bytes, size, 0))
        return;
    /* Halving finds pieces of at least half the ceiling. */
    if (sim_is_present())
        EXPECT_LE(sim_count("registrations"), 6);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, client_address(bytes)),
              size);
    EXPECT_EQ(fixture_device_pointer(bytes), client_address(bytes));
    expect_round_trip(bytes, size);
    expect_kernel_reaches(bytes, size);
    EXPECT_OK(cu.MemHostUnregister(bytes));
}

TEST_ALONE(a_ceiling_that_gives_invalid_value)
{
    check_ceiling("1", CUDA_ERROR_INVALID_VALUE);
}

TEST_ALONE(a_ceiling_that_gives_out_of_memory)
{
    check_ceiling("2", CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_ALONE(pieces_are_rolled_back_whole)
{
    uint8_t *bytes = pages_map(8 * MIB);
    setenv("PINSHIM_BOARD_MAX_PINNED", "5M", 1);
    setenv("PINSHIM_BOARD_REFUSAL", "2", 1);
    start_board("desktop", "PINSHIM_BOARD_MAX_RANGE", "1M");
    if (expect_refusal_unless(asked_for("PINSHIM_COPY_ONLY"), CUDA_ERROR_OUT_OF_MEMORY, bytes,
                              8 * MIB, 0))
        EXPECT_OK(cu.MemHostUnregister(bytes));
    /* Any piece left behind would either overlap one of these or use up the total. */
    for (size_t at = 0; at < 5 * MIB - 512 * KIB; at += 512 * KIB)
        fixture_register(bytes + at, 512 * KIB, 0);
}

TEST_ALONE(a_batch_item_crosses_two_pieces)
{
    size_t size = 2 * MIB, first = 0;
    uint8_t *bytes = pages_map(size), *back = pages_map(size);
    start_board("desktop", "PINSHIM_BOARD_MAX_RANGE", "1536K");
    REQUIRE_CALL(cu.MemcpyBatchAsync);
    pattern_fill(bytes, size, 1);
    /* Without the shim, the program has cut the range into pieces itself. */
    size_t piece = shim_is_loaded() ? size : MIB;
    for (size_t at = 0; at < size; at += piece)
        fixture_register(bytes + at, piece, 0);

    CUdeviceptr from = client_address(bytes), to = fixture_device_memory(size);
    CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    CUresult result =
        cu.MemcpyBatchAsync(&to, &from, &size, 1, &attributes, &first, 1, fixture_stream());
    EXPECT_EQ(result, shim_is_loaded() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
    if (result != CUDA_SUCCESS)
        return;
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(cu.MemcpyDtoH(back, to, size));
    EXPECT_PATTERN(back, size, 1);
}

TEST_ALONE(read_only_flag_on_writable_pages)
{
    uint8_t *bytes = pages_map(MIB);
    start_board("desktop", "PINSHIM_BOARD_READ_ONLY", "0");
    pattern_fill(bytes, MIB, 1);
    if (!expect_refusal_unless(shim_is_loaded(), CUDA_ERROR_NOT_SUPPORTED, bytes, MIB,
                               CU_MEMHOSTREGISTER_READ_ONLY))
        return;
    if (sim_is_present())
        EXPECT_EQ(sim_count("registered_bytes"), MIB);
    EXPECT_EQ(fixture_device_pointer(bytes), client_address(bytes));
    expect_uploads(bytes, MIB);
    EXPECT_OK(cu.MemHostUnregister(bytes));
}

static void check_file_for_copies(int protection, unsigned flags, int refusal)
{
    size_t size = 4 * MIB;
    int file = disk_file(size);
    uint8_t *peer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    uint8_t *bytes = mmap(NULL, size, protection, MAP_SHARED, file, 0);
    EXPECT(peer != MAP_FAILED && bytes != MAP_FAILED);
    pattern_fill(peer, size, 1);
    if (!expect_refusal_unless(asked_for("PINSHIM_COPY_ONLY"), refusal, bytes, size, flags))
        return;
    expect_uploads(bytes, size);
    if (sim_is_present())
        EXPECT_EQ(sim_count("pinned_bytes"), 0);
    pattern_fill(peer, size, 2);
    expect_uploads(bytes, size);
    EXPECT_OK(cu.MemHostUnregister(bytes));
    EXPECT_PATTERN(bytes, size, 2);
}

/* This one needs no model: a real desktop driver refuses it. */
TEST_ALONE(a_shared_disk_file_used_for_copies)
{
    start_board("desktop", NULL, NULL);
    check_file_for_copies(PROT_READ | PROT_WRITE, 0, CUDA_ERROR_INVALID_VALUE);
}

TEST_ALONE(a_read_only_file_used_for_copies)
{
    start_board("desktop", NULL, NULL);
    check_file_for_copies(PROT_READ, 0, CUDA_ERROR_INVALID_VALUE);
}

TEST_ALONE(a_read_only_file_where_the_flag_is_unsupported)
{
    start_board("desktop", "PINSHIM_BOARD_READ_ONLY", "0");
    /* A real driver can hang on this pair of mapping and flag. */
    sim_require();
    check_file_for_copies(PROT_READ, CU_MEMHOSTREGISTER_READ_ONLY, CUDA_ERROR_NOT_SUPPORTED);
}

TEST_ALONE(more_than_may_be_pinned_used_for_copies)
{
    size_t size = 16 * MIB;
    uint8_t *bytes = pages_map(size);
    CUdeviceptr device = 0;
    start_board("desktop", "PINSHIM_BOARD_MAX_PINNED", "8M");
    if (!expect_refusal_unless(asked_for("PINSHIM_COPY_ONLY"), CUDA_ERROR_OUT_OF_MEMORY, bytes,
                               size, 0))
        return;
    expect_round_trip(bytes, size);
    pattern_fill(bytes, size, 1);
    EXPECT_EQ(cu.MemHostGetDevicePointer(&device, bytes, 0), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_PATTERN(bytes, size, 1);
    expect_round_trip(bytes, size);
    EXPECT_OK(cu.MemHostUnregister(bytes));
}

static void check_remapped_range(const char *board)
{
    uint8_t *bytes = pages_map(MIB);
    start_board(board, NULL, NULL);
    EXPECT_OK(cu.MemHostRegister(bytes, MIB, CU_MEMHOSTREGISTER_DEVICEMAP));
    EXPECT(mmap(bytes, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) == bytes);
    pattern_fill(bytes, MIB, 1);
    if (expect_refusal_unless(asked_for("PINSHIM_DROP_STALE"),
                              CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, bytes, MIB,
                              CU_MEMHOSTREGISTER_DEVICEMAP)) {
        EXPECT_PATTERN(bytes, MIB, 1);
        expect_kernel_reaches(bytes, MIB);
    }
    EXPECT_OK(cu.MemHostUnregister(bytes));
    EXPECT_UNKNOWN(cu.MemHostUnregister(bytes));
}

TEST_ALONE(a_range_is_remapped_while_registered)
{
    check_remapped_range("desktop");
}

TEST_ALONE(a_rescued_range_is_remapped_while_registered)
{
    if (!shim_is_loaded())
        test_skip("nothing is rescued without the shim");
    check_remapped_range("nano");
}

static void *find_vvar(void)
{
    char line[512];
    void *start = NULL;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps))
        if (strstr(line, "[vvar]"))
            start = (void *)strtoul(line, NULL, 16);
    if (maps)
        fclose(maps);
    return start;
}

/* The kernel's [vvar] is the one VM_PFNMAP mapping that every machine has. */
TEST_ALONE(device_pages_are_never_replaced)
{
    void *page = find_vvar();
    if (!page)
        test_skip("there is no [vvar] mapping");
    start_board("nano", NULL, NULL);
    for (unsigned io = 0; io <= CU_MEMHOSTREGISTER_IOMEMORY; io += CU_MEMHOSTREGISTER_IOMEMORY) {
        CUresult result = cu.MemHostRegister(
            page, page_size(), io | CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_READ_ONLY);
        EXPECT(find_vvar() == page);
        EXPECT(result != CUDA_SUCCESS || (!io && cu.MemHostUnregister(page) == CUDA_SUCCESS));
        EXPECT(find_vvar() == page);
    }
}

static void check_blocks_on_one_page(const char *board, int first_to_end)
{
    uint8_t *pages = pages_map(128 * KIB);
    uint8_t *page = pages + -(uintptr_t)pages % (64 * KIB);
    uint8_t *blocks[] = {page + 64, page + 32 * KIB};
    start_board(board, "PINSHIM_BOARD_GRANULE", "64K");
    EXPECT_OK(cu.MemHostRegister(blocks[0], 1000, 0));
    if (!expect_refusal_unless(shim_is_loaded(), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
                               blocks[1], 1000, 0))
        return;
    for (int i = 0; i < 2; i++)
        expect_round_trip(blocks[i], 1000);
    EXPECT_OK(cu.MemHostUnregister(blocks[first_to_end]));
    expect_round_trip(blocks[1 - first_to_end], 1000);
    expect_kernel_reaches(blocks[1 - first_to_end], 1000);
    EXPECT_OK(cu.MemHostUnregister(blocks[1 - first_to_end]));
}

TEST_ALONE(two_blocks_share_a_large_page)
{
    check_blocks_on_one_page("desktop", 0);
    check_blocks_on_one_page("desktop", 1);
}

TEST_ALONE(two_blocks_share_a_large_page_on_orin)
{
    check_blocks_on_one_page("orin", 0);
    check_blocks_on_one_page("orin", 1);
}

/* On a desktop a kernel is given the host address, so that must stay valid as neighbours go. */
static void expect_block_usable(uint8_t *block, size_t size)
{
    CUdeviceptr last = client_address(block + size - 1);
    EXPECT_EQ(fixture_device_pointer(block), client_address(block));
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, last), block);
    EXPECT_EQ(fixture_pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, last), size);
    expect_round_trip(block, size);
    expect_kernel_reaches(block, size);
}

TEST_ALONE(three_blocks_come_and_go_in_any_order)
{
    static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                    {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    /* The middle one shares a large page with each of the others. */
    static const size_t offsets[] = {100, 40 * KIB, 150 * KIB}, sizes[] = {1000, 100 * KIB, 1000};
    if (!shim_is_loaded())
        test_skip("two blocks already show the failure");
    uint8_t *pages = pages_map(256 * KIB);
    pages += -(uintptr_t)pages % (64 * KIB);
    start_board("desktop", "PINSHIM_BOARD_GRANULE", "64K");

    for (size_t n = 0; n < COUNT_OF(orders) * COUNT_OF(orders); n++) {
        const int *coming = orders[n / COUNT_OF(orders)], *going = orders[n % COUNT_OF(orders)];
        test_note("registered in order %zu, unregistered in order %zu", n / COUNT_OF(orders),
                  n % COUNT_OF(orders));
        for (int i = 0; i < 3; i++)
            EXPECT_OK(cu.MemHostRegister(pages + offsets[coming[i]], sizes[coming[i]], 0));
        for (int i = 0; i < 3; i++) {
            for (int left = i; left < 3; left++)
                expect_block_usable(pages + offsets[going[left]], sizes[going[left]]);
            EXPECT_OK(cu.MemHostUnregister(pages + offsets[going[i]]));
            EXPECT_UNKNOWN(cu.MemHostUnregister(pages + offsets[going[i]]));
        }
        if (sim_is_present())
            EXPECT_EQ(sim_count("registrations"), 0);
    }
}
