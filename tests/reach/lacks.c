/* The simulator says once what it lacks, and answers with a code that is no refusal. */
#include "board/control.h"
#include "support/support.h"

#include <dlfcn.h>
#include <string.h>

static void expect_told_once(CUresult (*attempt)(void), const char *what)
{
    fixture_context();
    log_capture_begin();
    EXPECT_EQ(attempt(), NOT_SIMULATED);
    const char *text = log_capture_end();
    EXPECT_TEXT(text, what);
    EXPECT_TEXT(text, "use --board without --simulate");

    log_capture_begin();
    EXPECT_EQ(attempt(), NOT_SIMULATED);
    EXPECT_EQ(strlen(log_capture_end()), 0);
}

static CUresult start_a_runtime(void)
{
    return ((CUresult(*)(void))dlsym(client_handle(), "cuGetExportTable"))();
}

static CUresult load_a_cubin(void)
{
    CUmodule module;

    return cu.ModuleLoadData(&module, "\177ELF");
}

static CUresult find_a_kernel_of_ones_own(void)
{
    CUmodule module;
    CUfunction function;

    EXPECT_OK(cu.ModuleLoadData(&module, ".version 6.3\n.visible .entry mine() { ret; }"));
    return cu.ModuleGetFunction(&function, module, "mine");
}

static CUresult allocate_managed(void)
{
    CUdeviceptr memory;

    return cu.MemAllocManaged(&memory, 1, 1);
}

TEST_ALONE(lacks_the_runtime)
{
    expect_told_once(start_a_runtime, "the CUDA runtime");
}

TEST_ALONE(lacks_compiled_kernels)
{
    expect_told_once(load_a_cubin, "real kernels");
}

TEST_ALONE(lacks_other_kernels_than_its_own)
{
    expect_told_once(find_a_kernel_of_ones_own, "real kernels");
}

TEST_ALONE(lacks_a_call)
{
    expect_told_once(allocate_managed, "cuMemAllocManaged");
}

TEST_ALONE(lacks_nothing_when_the_board_refuses)
{
    fixture_context();
    log_capture_begin();
    EXPECT_EQ(cu.MemHostRegister(pages_map(MIB), MIB, 0), CUDA_ERROR_NOT_SUPPORTED);
    EXPECT_EQ(strlen(log_capture_end()), 0);
}
