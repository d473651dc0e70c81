/* What each board refuses. The same cases run on the simulated driver and on the model. */
#include <stdlib.h>

#include "boards.h"

static CUresult try_register(void *start, size_t size, unsigned flags)
{
    CUresult result = cu.MemHostRegister(start, size, flags);
    if (result == CUDA_SUCCESS)
        EXPECT_OK(cu.MemHostUnregister(start));
    return result;
}

static CUresult expected(bool refused)
{
    if (board_refuses_all())
        return CUDA_ERROR_NOT_SUPPORTED;
    return refused ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* For a case that runs alone: the driver has not read its settings yet. */
static void start_with(const char *variable, const char *value)
{
    require_registration();
    setenv(variable, value, 1);
    fixture_context();
}

TEST(the_driver_is_the_one_asked_for)
{
    char name[64];
    fixture_driver();
    EXPECT_OK(cu.DeviceGetName(name, sizeof name, 0));
    if (getenv("BOARD_TEST_MODEL"))
        EXPECT_TEXT(name, "stand-in");
    else
        EXPECT_NO_TEXT(name, "stand-in");
}

TEST(size_limit)
{
    fixture_context();
    uint8_t *pages = pages_map(4 * MIB);
    EXPECT_EQ(try_register(pages, 4 * MIB - 1, 0), expected(false));
    EXPECT_EQ(try_register(pages, 4 * MIB, 0), expected(board_is("xavier-4mb")));
}

TEST(vma_rule)
{
    require_real_kernel();
    fixture_context();
    uint8_t *pages = pages_map_like_numpy(MIB);
    EXPECT_EQ(try_register(pages, MIB, 0), expected(board_is("xavier-r32")));
    EXPECT_EQ(try_register(pages + MIB / 2, MIB / 2, 0), expected(false));
}

TEST(bad_ranges)
{
    fixture_context();
    uint8_t *pages = pages_map(MIB);
    EXPECT_EQ(try_register(NULL, MIB, 0), expected(true));
    EXPECT_EQ(try_register(pages, 0, 0), expected(true));
    EXPECT_EQ(try_register(pages, SIZE_MAX, 0), expected(true));
    EXPECT_EQ(try_register(pages, MIB, 0x100), expected(true));
    EXPECT_EQ(try_register(pages, MIB + 1, 0), expected(true));
    EXPECT_EQ(try_register(pages, MIB, CU_MEMHOSTREGISTER_IOMEMORY), expected(true));
}

TEST(attributes)
{
    fixture_driver();
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED), !board_refuses_all());
    if (!board_refuses_all())
        return;
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM), 0);
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS), 0);
}

TEST(a_lookup_gives_the_boards_call)
{
    CUresult (*found)(void *, size_t, unsigned);
    int status;
    fixture_context();
    REQUIRE_CALL(cu.GetProcAddress);
    EXPECT_OK(cu.GetProcAddress("cuMemHostRegister", (void **)&found, 12000, 0, &status));
    EXPECT(found == cu.MemHostRegister);
    EXPECT_OK(cu.GetProcAddress_v1("cuMemHostRegister", (void **)&found, 4000, 0));
    EXPECT(found == cu.MemHostRegister_v1);
}

TEST(a_capture_comes_before_the_refusal)
{
    CUgraph graph;
    fixture_context();
    CUstream stream = fixture_stream();
    EXPECT_OK(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_EQ(try_register(pages_map(4 * MIB), 4 * MIB, 0), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EXPECT_EQ(cu.StreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_ALONE(setting_max_range_and_refusal)
{
    setenv("PINSHIM_BOARD_REFUSAL", "304", 1);
    start_with("PINSHIM_BOARD_MAX_RANGE", "1mib");
    uint8_t *pages = pages_map(MIB);
    EXPECT_EQ(try_register(pages, MIB, 0), CUDA_ERROR_OPERATING_SYSTEM);
    EXPECT_OK(try_register(pages, MIB - 1, 0));
}

TEST_ALONE(setting_max_pinned)
{
    void *block;
    start_with("PINSHIM_BOARD_MAX_PINNED", "3M");
    uint8_t *pages = pages_map(2 * MIB);
    EXPECT_OK(cu.MemHostAlloc(&block, 2 * MIB, 0));
    EXPECT_EQ(try_register(pages, 2 * MIB, 0), CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_OK(cu.MemFreeHost(block));
    fixture_register(pages, 2 * MIB, 0);
    EXPECT_EQ(cu.MemHostAlloc(&block, 2 * MIB, 0), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_ALONE(setting_read_only)
{
    start_with("PINSHIM_BOARD_READ_ONLY", "0");
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED), 0);
    EXPECT_EQ(try_register(pages_map(MIB), MIB, CU_MEMHOSTREGISTER_READ_ONLY),
              CUDA_ERROR_NOT_SUPPORTED);
}

TEST_ALONE(setting_granule)
{
    start_with("PINSHIM_BOARD_GRANULE", "64K");
    uint8_t *pages = pages_map(MIB);
    uint8_t *granule = pages + (64 * KIB - (uintptr_t)pages % (64 * KIB));
    fixture_register(granule, 100, 0);
    EXPECT_EQ(try_register(granule + 60 * KIB, 100, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    EXPECT_OK(try_register(granule + 64 * KIB, 100, 0));
}

TEST_ALONE(setting_fail)
{
    start_with("PINSHIM_BOARD_FAIL", "cuMemHostRegister:2:999");
    uint8_t *pages = pages_map(MIB);
    EXPECT_OK(try_register(pages, MIB, 0));
    EXPECT_EQ(try_register(pages, MIB, 0), CUDA_ERROR_UNKNOWN);
    EXPECT_OK(try_register(pages, MIB, 0));
}

TEST_ALONE(a_wrong_setting_is_named)
{
    setenv("PINSHIM_BOARD_MAX_RANGE", "4 megs", 1);
    EXPECT(client_load());
    log_capture_begin();
    CUresult result = cu.Init(0);
    EXPECT_TEXT(log_capture_end(), "PINSHIM_BOARD_MAX_RANGE is \"4 megs\"");
    EXPECT_EQ(result, CUDA_ERROR_INVALID_VALUE);
}
