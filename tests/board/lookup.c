/* How clients find the simulated driver's calls. */
#include <dlfcn.h>
#include <stdlib.h>

#include "board/control.h"
#include "boards.h"

static void *exported(const char *symbol)
{
    return dlsym(client_handle(), symbol);
}

TEST(lookup_hides_later_calls_only_when_asked)
{
    bool old = setting_is("PINSHIM_BOARD_API", "10020");
    int version;
    fixture_driver();
    EXPECT_OK(cu.DriverGetVersion(&version));
    EXPECT_EQ(version, old && !getenv("BOARD_TEST_MODEL") ? 10020 : 13000);
    EXPECT_EQ(!exported("cuGetProcAddress"), old);
    EXPECT_EQ(!exported("cuDevicePrimaryCtxRelease_v2"), old);
    EXPECT_EQ(!exported("cuMemAllocAsync"), old);
    EXPECT_EQ(!exported("cuFuncGetParamInfo"), old);
    EXPECT(exported("cuGraphExecUpdate"));
}

TEST(lookup_chooses_by_version_and_stream)
{
    static const struct {
        const char *name;
        int version, flags;
        const char *symbol;
    } rows[] = {
        {"cuMemcpyHtoD", 2000, 0, "cuMemcpyHtoD"},
        {"cuMemcpyHtoD", 13000, 1, "cuMemcpyHtoD_v2"},
        {"cuMemcpyHtoD", 7000, 2, "cuMemcpyHtoD_v2_ptds"},
        {"cuMemcpyBatchAsync", 12090, 2, "cuMemcpyBatchAsync_ptsz"},
        {"cuMemcpyBatchAsync", 13000, 2, "cuMemcpyBatchAsync_v2_ptsz"},
        {"cuEventQuery", 13000, 2, "cuEventQuery"},
        {"cuGetProcAddress", 11030, 0, "cuGetProcAddress"},
        {"cuGetProcAddress", 12000, 0, "cuGetProcAddress_v2"},
    };
    void *found;
    int status;
    fixture_driver();
    REQUIRE_CALL(cu.GetProcAddress);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        test_note("%s", rows[i].symbol);
        EXPECT_OK(cu.GetProcAddress(rows[i].name, &found, rows[i].version, rows[i].flags, &status));
        EXPECT(found && found == exported(rows[i].symbol));
    }
    EXPECT_EQ(cu.GetProcAddress_v1("cuMemcpyBatchAsync", &found, 12000, 0), CUDA_ERROR_NOT_FOUND);
}

TEST(lookup_finds_calls_that_are_not_simulated)
{
    CUdeviceptr address;
    fixture_context();
    EXPECT_EQ(cu.MemAllocManaged(&address, 1, 1), NOT_SIMULATED);
}
