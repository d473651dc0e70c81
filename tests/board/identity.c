/* Which simulated board a name gives, and what sets Thor apart. */
#include <stdlib.h>
#include <string.h>

#include "boards.h"

struct naming {
    const char *spoken, *device;
};

static int check_name(void *argument)
{
    const struct naming *naming = argument;
    char name[64];

    setenv("PINSHIM_BOARD", naming->spoken, 1);
    fixture_driver();
    EXPECT_OK(cu.DeviceGetName(name, sizeof name, 0));
    EXPECT_TEXT(name, naming->device);
    return 0;
}

TEST_ALONE(a_spoken_name_selects_its_model)
{
    static struct naming namings[] = {
        {"TX1", "nano"},          {"jetson-nano", "nano"},     {"tx2-nx", "tx2"},
        {"xavier", "xavier-r32"}, {"Xavier-NX", "xavier-r32"}, {"agx-xavier", "xavier-r32"},
        {"orin-nano", "orin"},    {"orin-nx", "orin"},         {"agx-orin", "orin"},
        {"agx-thor", "thor"},
    };
    for (size_t i = 0; i < COUNT_OF(namings); i++) {
        test_note("%s", namings[i].spoken);
        EXPECT_OK(status_in_child(check_name, &namings[i]));
    }
}

static CUresult fill_by_host_address(const char *board, uint8_t *pages, size_t size)
{
    setenv("PINSHIM_BOARD", board, 1);
    const struct kernels *kernels = fixture_kernels();
    EXPECT_OK(
        kernel_launch(kernels->fill_u32, NULL, client_address(pages), size / 4, UINT32_MAX, 0));
    return cu.CtxSynchronize();
}

TEST_ALONE(thor_reaches_memory_that_was_never_registered)
{
    uint8_t *pages = pages_map(MIB);
    EXPECT_OK(fill_by_host_address("thor", pages, MIB));
    EXPECT(!memchr(pages, 0, MIB));
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS), 1);
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM), 1);
    EXPECT_EQ(client_attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED), 1);
    fixture_register(pages, MIB, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_EQ(fixture_device_pointer(pages), pages);
}

TEST_ALONE(thor_faults_where_the_cpu_would)
{
    EXPECT_EQ(fill_by_host_address("thor", pages_map(MIB), MIB + 4), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_ALONE(orin_reaches_only_what_it_was_given)
{
    EXPECT_EQ(fill_by_host_address("orin", pages_map(MIB), MIB), CUDA_ERROR_ILLEGAL_ADDRESS);
}
