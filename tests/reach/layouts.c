/* Learning where a kernel's parameters lie, and never using what an earlier kernel had. */
#include "words.h"

#include <stdio.h>
#include <string.h>

/* Kernels of one name, which store `value` at `dst`. */
struct variant {
    const char *parameters, *dst, *value;
    size_t sizes[6];
};

static const struct variant variants[] = {
    {".param .u64 d, .param .u64 n, .param .u64 v, .param .u64 s", "d", "v", {8, 8, 8, 8}},
    {".param .u64 d, .param .u8 n, .param .u16 v, .param .u8 s", "d", "v", {8, 1, 2, 1}},
    {".param .align 8 .b8 all[32]", "all", "all+16", {32}},
    {".param .u64 d, .param .u32 n, .param .u32 v, .param .u8 s, .param .align 16 .b8 z[4064]",
     "d",
     "v",
     {8, 4, 4, 1, 4064}},
    {".param .align 8 .b8 all[24], .param .u16 s, .param .u8 z", "all", "all+16", {24, 2, 1}},
};

static const char *ptx_of(const struct variant *variant)
{
    static char ptx[512];

    snprintf(ptx, sizeof ptx,
             ".version 6.3\n.target sm_53\n.address_size 64\n"
             ".visible .entry pinshim_fill_u32(%s) {\n.reg .u64 %%d;\n.reg .u32 %%v;\n"
             "ld.param.u64 %%d, [%s];\nld.param.u16 %%v, [%s];\nst.u32 [%%d], %%v;\nret;\n}\n",
             variant->parameters, variant->dst, variant->value);
    return ptx;
}

/* Each value, and the list, ends at a guard page: a layout that is too long faults. */
static void *before_guard(const void *bytes, size_t size)
{
    return memcpy(pages_map(page_size()) + page_size() - size, bytes, size);
}

static void expect_variant_works(const struct variant *variant, CUfunction function, uint32_t *word)
{
    uint64_t source[512 + 4] = {client_address(word), 1, 777, 0};
    void *list[COUNT_OF(variant->sizes)];
    size_t count = 0;

    test_note("%s", variant->parameters);
    for (const uint64_t *next = source; variant->sizes[count]; count++) {
        list[count] = before_guard(next, variant->sizes[count]);
        next += (variant->sizes[count] + 7) / 8;
    }
    *word = 0;
    EXPECT_OK(cu.LaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL,
                              before_guard(list, count * sizeof *list), NULL));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(*word, 777);
}

TEST(layout_of_a_reloaded_module_is_its_own)
{
    uint32_t *words = words_registered(0);
    CUfunction earlier = NULL;

    for (size_t i = 0; i < 2 * COUNT_OF(variants); i++) {
        const struct variant *variant = &variants[i % COUNT_OF(variants)];
        CUmodule module;
        CUfunction function;

        EXPECT_OK(cu.ModuleLoadData(&module, ptx_of(variant)));
        EXPECT_OK(cu.ModuleGetFunction(&function, module, "pinshim_fill_u32"));
        EXPECT(!earlier || function == earlier || !sim_is_present());
        expect_variant_works(variant, earlier = function, words + i);
        EXPECT_OK(cu.ModuleUnload(module));
    }
}

static CUkernel load_as_library(const struct variant *variant, void **library)
{
    CUkernel kernel;

    EXPECT_OK(cu.LibraryLoadData(library, ptx_of(variant), NULL, NULL, 0, NULL, NULL, 0));
    EXPECT_OK(cu.LibraryGetKernel(&kernel, *library, "pinshim_fill_u32"));
    return kernel;
}

static void expect_libraries_work(bool hide_parameter_info)
{
    uint32_t *words = words_registered(0);

    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        void *library;
        CUkernel kernel = load_as_library(&variants[i], &library);

        if (hide_parameter_info)
            sim_fail("cuKernelGetParamInfo", 1, CUDA_ERROR_NOT_SUPPORTED);
        expect_variant_works(&variants[i], (CUfunction)kernel, words + i);
        EXPECT_OK(cu.LibraryUnload(library));
    }
}

TEST(new_layout_of_a_library_kernel)
{
    expect_libraries_work(false);
}

/* As with CUDA 12.0 to 12.3. */
TEST(new_layout_of_a_library_kernel_that_the_driver_does_not_tell)
{
    expect_libraries_work(true);
}

static CUfunction function_of(CUkernel kernel)
{
    CUfunction function;

    EXPECT_OK(cu.KernelGetFunction(&function, kernel));
    return function;
}

/* The handles of each library are those of the one before. */
TEST(new_layout_of_a_kernels_function_is_learnt_once_for_each_library)
{
    uint32_t *words = words_registered(0);

    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        void *library;
        CUkernel kernel = load_as_library(&variants[i], &library);

        expect_variant_works(&variants[i], function_of(kernel), words + i);

        long long asked = sim_count("cuFuncGetAttribute");
        expect_variant_works(&variants[i], function_of(kernel), words + i);
        EXPECT_EQ(sim_count("cuFuncGetAttribute"), asked);
        EXPECT_OK(cu.LibraryUnload(library));
    }
}

TEST(layout_is_learnt_once)
{
    uint32_t *words = words_registered(0);

    low_half_received(client_address(words));
    long long asked = sim_count("cuFuncGetAttribute");
    low_half_received(client_address(words));
    EXPECT_EQ(sim_count("cuFuncGetAttribute"), asked);
}

TEST(layout_is_learnt_after_a_launch_that_was_refused)
{
    uint32_t *words = words_registered(0);
    struct kernel_arguments arguments = {.values = {client_address(words)}};

    look_up_fill_again();
    EXPECT_NE(cu.LaunchKernel(fixture_kernels()->fill_u32, 0, 0, 0, 0, 0, 0, 0, NULL,
                              kernel_parameters(&arguments), NULL),
              CUDA_SUCCESS);
    EXPECT_EQ(low_half_received(client_address(words)), (uint32_t)fixture_device_pointer(words));
}

TEST(layout_keeps_two_numbers_in_a_packed_buffer_apart)
{
    uint32_t *words = words_registered(0), *out = words + 1;
    uint64_t looks_like = client_address(words), packed[] = {client_address(out), 1, looks_like, 0};
    size_t size = sizeof packed;
    const struct variant halves = {
        ".param .u64 d, .param .u64 n, .param .u32 v, .param .u32 s, .param .u64 z", "d", "v", {0}};
    CUmodule module;
    CUfunction function;

    EXPECT_OK(cu.ModuleLoadData(&module, ptx_of(&halves)));
    EXPECT_OK(cu.ModuleGetFunction(&function, module, "pinshim_fill_u32"));
    EXPECT_OK(cu.LaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL,
                              (void *[]){CU_LAUNCH_PARAM_BUFFER_POINTER, packed,
                                         CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END}));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(*out, sim_is_present() ? (uint32_t)looks_like : (uint16_t)looks_like);
    EXPECT_OK(cu.ModuleUnload(module));
}

TEST_ALONE(old_layout_that_cannot_be_learnt_changes_nothing_and_is_logged_once)
{
    uint32_t *words = words_registered(0);

    sim_fail("cuGraphKernelNodeGetParams", 1, CUDA_ERROR_NOT_SUPPORTED);
    log_capture_begin();
    EXPECT_EQ(low_half_received(client_address(words)), (uint32_t)client_address(words));
    EXPECT_TEXT(log_capture_end(), "arguments unchanged");

    long long graphs = sim_count("cuGraphCreate");
    log_capture_begin();
    EXPECT_EQ(low_half_received(client_address(words)), (uint32_t)client_address(words));
    EXPECT_NO_TEXT(log_capture_end(), "arguments unchanged");
    EXPECT_EQ(sim_count("cuGraphCreate"), graphs);
    EXPECT_EQ(sim_count("cuGraphDestroy"), graphs);
}
