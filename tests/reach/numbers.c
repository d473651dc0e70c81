/* A number that looks like a host address reaches the kernel as it is, and promotes nothing. */
#include "words.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Where JetPack 4 puts buffers. As a number it is 547.6 s in nanoseconds, or the pair {x, 127}. */
#define JETSON_ADDRESS 0x7f80000000ULL
#define BYTES (WORDS * sizeof(uint32_t))

/* How a program that gives kernels no host address has used a range. */
enum use {
    ASKED,
    ASKED_AMONG_ATTRIBUTES,
    COPIED,
    UNUSED,
    USES
};

static uint32_t *jetson_words(enum use use)
{
    uint32_t *words = NULL;

    for (uint64_t at = JETSON_ADDRESS; !words && at < JETSON_ADDRESS + GIB; at += 2 * BYTES)
        words = words_at((void *)at);
    if (!words)
        test_skip("a Jetson's addresses cannot be mapped");
    words_register(words, WORDS, use <= ASKED_AMONG_ATTRIBUTES ? CU_MEMHOSTREGISTER_DEVICEMAP : 0);
    if (use == ASKED)
        fixture_device_pointer(words);
    if (use == ASKED_AMONG_ATTRIBUTES)
        device_pointer_among_attributes(words);
    if (use == COPIED)
        EXPECT_OK(cu.MemcpyHtoD(fixture_device_memory(KIB), words, KIB));
    return words;
}

static void unload(void *module)
{
    cu.ModuleUnload(module);
}

/* A new kernel that stores the low half of its third word at its first. Give 1 for the second. */
static CUfunction load_fill(const char *name, const char *parameters, const char *value)
{
    char ptx[1024];
    CUmodule module;
    CUfunction function;

    snprintf(ptx, sizeof ptx,
             ".version 6.3\n.target sm_53\n.address_size 64\n.visible .entry %s(%s) {\n"
             ".reg .u64 %%d;\n.reg .u32 %%v;\nld.param.u64 %%d, [d];\nld.param.u32 %%v, [%s];\n"
             "st.u32 [%%d], %%v;\nret;\n}\n",
             name, parameters, value);
    fixture_context();
    EXPECT_OK(cu.ModuleLoadData(&module, ptx));
    test_defer(unload, module);
    EXPECT_OK(cu.ModuleGetFunction(&function, module, name));
    return function;
}

static CUfunction load_named(const char *name)
{
    return load_fill(name, ".param .u64 d, .param .u64 n, .param .u64 v, .param .u64 s", "v");
}

static CUfunction load_large(void)
{
    return load_fill("pinshim_fill_u32", ".param .align 8 .b8 d[1024]", "d+16");
}

static uint32_t stored_by(CUfunction fill, uint64_t *values, size_t size, enum form form)
{
    void *list[] = {values, values + 1, values + 2, values + 3};
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, values, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    uint32_t stored = 0;

    EXPECT_OK(cu.LaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, NULL, form == LIST ? list : NULL,
                              form == LIST ? NULL : extra));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(cu.MemcpyDtoH(&stored, values[0], sizeof stored));
    return stored;
}

static uint32_t received(CUfunction fill, CUdeviceptr out, uint64_t word, enum form form)
{
    uint64_t values[] = {out, 1, word, 0};

    return stored_by(fill, values, sizeof values, form);
}

static void expect_random_numbers_stay(bool has_layout)
{
    CUfunction fill = fixture_kernels()->fill_u32;
    CUdeviceptr out = fixture_device_memory(sizeof(uint32_t));
    uint32_t *ranges[USES];
    uint64_t random = 22;

    for (enum use use = 0; use < USES; use++)
        ranges[use] = jetson_words(use);
    for (int round = 0; round < 600; round++) {
        enum use use = random_below(&random, USES);
        uint64_t start = client_address(ranges[use]),
                 number = start + 1 + random_below(&random, BYTES);
        /* The start of a range that has had no use at all is rightly taken for an address. */
        uint64_t special[] = {use == UNUSED ? start + 1 : start, start + BYTES, start - 1, 0,
                              (number | 0xfff) + 1};
        size_t choice = random_below(&random, 2 * COUNT_OF(special));

        if (choice < COUNT_OF(special))
            number = special[choice];
        if (random_below(&random, 4) || !has_layout)
            look_up_fill_again();
        if (!has_layout)
            sim_fail("cuFuncGetAttribute", 1, CUDA_ERROR_NOT_SUPPORTED);
        test_note("round %d, use %d, number %#zx", round, use, (size_t)number);
        EXPECT_EQ(received(fill, out, number, random_below(&random, FORMS)), (uint32_t)number);
        /* A packed buffer with no word in a range needs no layout. */
        EXPECT(has_layout || sim_failed() || number == 0 || number == start - 1 ||
               number >= start + BYTES);
    }
    if (setting_is("PINSHIM_BOARD", "nano") && !getenv("PINSHIM_STRATEGY"))
        EXPECT(is_copy_only(ranges[COPIED]) && is_copy_only(ranges[UNUSED]));
}

TEST(number_at_random_stays_even_at_a_first_launch)
{
    expect_random_numbers_stay(true);
}

TEST(nano_leaves_random_numbers_with_no_layout)
{
    fixture_kernels();
    sim_require();
    expect_random_numbers_stay(false);
    look_up_fill_again();
}

TEST(nano_leaves_two_32_bit_numbers_with_no_layout)
{
    uint32_t *words = jetson_words(UNUSED);
    CUfunction fill =
        load_fill("pinshim_fill_u32",
                  ".param .u64 d, .param .u64 n, .param .u32 v, .param .u32 s, .param .u64 z", "v");
    uint64_t pair = client_address(words + 9);

    sim_fail("cuFuncGetAttribute", 1, CUDA_ERROR_NOT_SUPPORTED);
    EXPECT_EQ(received(fill, client_address(words), pair, PACKED), (uint32_t)pair);
}

TEST(number_that_counts_through_a_range_stays)
{
    CUdeviceptr out = fixture_device_memory(sizeof(uint32_t));
    uint64_t starts[] = {client_address(jetson_words(UNUSED)), client_address(words_registered(0))};

    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        CUfunction fill = load_named("pinshim_fill_u32");
        /* From far below: the GPU's own memory may lie just there, and pass for a device pointer.
         */
        EXPECT_EQ(received(fill, out, starts[i] / 2, LIST), (uint32_t)(starts[i] / 2));
        for (uint64_t number = starts[i] - MIB; number <= starts[i] + BYTES + MIB; number += MIB)
            EXPECT_EQ(received(fill, out, number, LIST), (uint32_t)number);
    }
}

TEST(number_stays_in_a_kernel_that_takes_host_addresses)
{
    uint32_t *words = jetson_words(UNUSED);
    CUfunction fill = load_named("pinshim_fill_u32");
    uint64_t start = client_address(words);

    for (uint64_t number = start - MIB; number <= start + BYTES; number += MIB)
        EXPECT_EQ(received(fill, start + 8, number, LIST), (uint32_t)number);
}

TEST(number_to_rebase_by_stays)
{
    uint32_t *mapped = words_registered(CU_MEMHOSTREGISTER_DEVICEMAP),
             *copied = words_registered(0);
    CUdeviceptr copy = fixture_device_memory(KIB);
    const char *names[] = {"pinshim_fill_u32", "_Z16pinshim_fill_u32PjmPKcm"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        EXPECT_EQ(received(load_named(names[i]), fixture_device_pointer(mapped),
                           client_address(mapped), LIST),
                  (uint32_t)client_address(mapped));
    EXPECT_OK(cu.MemcpyHtoD(copy, copied, KIB));
    EXPECT_EQ(received(load_named(names[0]), copy, client_address(copied), LIST),
              (uint32_t)client_address(copied));
}

/* Each is looked up before anything is registered, as the runtime does. */
TEST_ALONE(number_and_pointer_are_told_apart_by_a_mangled_name)
{
    static const struct {
        const char *name;
        bool is_pointer;
    } kernels[] = {
        {"_Z16pinshim_fill_u32Pjmmm", false},
        {"_ZN3app16pinshim_fill_u32IjxLi128EEEvPT_mT0_m", false},
        {"_Z16pinshim_fill_u32PjmS_m", true},
        {"_ZL16pinshim_fill_u32PjmPK4Nodem", true},
        {"_Z16pinshim_fill_u32IN3app6PolicyIiLb1EEEPjEvT0_mT0_m", true},
    };
    CUfunction functions[COUNT_OF(kernels)];

    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        functions[i] = load_named(kernels[i].name);
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        /* With no name, each would be taken for the other. */
        size_t offset = kernels[i].is_pointer ? 64 : 0;
        uint32_t *words = jetson_words(UNUSED);
        uint64_t word = client_address(words) + offset;
        uint32_t got = received(functions[i], fixture_device_memory(4), word, LIST);

        test_note("%s", kernels[i].name);
        EXPECT_EQ(
            got, (uint32_t)(kernels[i].is_pointer ? fixture_device_pointer(words) + offset : word));
    }
}

TEST(value_inside_a_jetsons_range_is_translated_when_something_speaks_for_it)
{
    CUfunction add = fixture_kernels()->add_u32;
    CUdeviceptr out = fixture_device_memory(4);
    uint32_t *alone = jetson_words(COPIED), *started = jetson_words(UNUSED),
             *next = jetson_words(UNUSED);

    /* The launch has no other pointer. */
    EXPECT_OK(
        kernel_launch(add, NULL, client_address(alone + 9), client_address(alone + 9), SOME, 1));
    EXPECT_OK(cu.CtxSynchronize());
    words_expect(alone, 9, SOME, 1);

    /* The range's start; then that parameter in another range; then that range in another kernel.
     */
    CUfunction fill = load_named("pinshim_fill_u32");
    uint32_t got[] = {0, 0, 0};
    got[0] = received(fill, out, client_address(started), LIST);
    got[1] = received(fill, out, client_address(next + 9), LIST);
    got[2] = received(load_named("pinshim_fill_u32"), out, client_address(started + 9), LIST);
    EXPECT_EQ(got[0], (uint32_t)fixture_device_pointer(started));
    EXPECT_EQ(got[1], (uint32_t)fixture_device_pointer(next + 9));
    EXPECT_EQ(got[2], (uint32_t)fixture_device_pointer(started + 9));
}

TEST(nano_promotes_nothing_for_leftovers_in_a_large_structure)
{
    uint32_t *uploaded[] = {words_registered(0), words_registered(0)},
             *unused = words_registered(0);
    uint64_t structure[128] = {fixture_device_memory(KIB), 1, 5};

    for (size_t i = 0; i < COUNT_OF(uploaded); i++) {
        EXPECT(is_copy_only(uploaded[i]));
        EXPECT_OK(cu.MemcpyHtoD(structure[0], uploaded[i], KIB));
        structure[20 + i] = structure[100 + i] = client_address(uploaded[i]);
        structure[110 + i] = client_address(uploaded[i] + 1000);
    }
    structure[120] = client_address(unused);
    EXPECT_EQ(stored_by(load_large(), structure, sizeof structure, LIST), 5);
    EXPECT(is_copy_only(uploaded[0]) && is_copy_only(uploaded[1]) && is_copy_only(unused));
}

TEST(nano_asks_the_driver_little_about_a_structure_with_leftovers)
{
    uint64_t structure[128] = {
        [100] = client_address(words_registered(0)), [127] = fixture_device_memory(KIB)};
    CUfunction fill = load_large();
    long long asked = 0;

    for (size_t i = 4; i < 100; i++)
        structure[i] = MIB + i;
    for (int launch = 0; launch < 3; launch++) {
        asked = sim_count("cuPointerGetAttributes");
        EXPECT_OK(cu.LaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){structure}, NULL));
    }
    EXPECT_LE(sim_count("cuPointerGetAttributes") - asked, 2);
}

TEST(value_in_a_large_structure_is_translated)
{
    uint64_t structure[128] = {client_address(words_registered(0)), 1, 5};

    EXPECT_EQ(stored_by(load_large(), structure, sizeof structure, LIST), 5);

    /* As cuBLAS has them: several matrices, and a workspace on the device. */
    structure[0] = client_address(jetson_words(UNUSED));
    structure[90] = client_address(jetson_words(UNUSED));
    structure[91] = fixture_device_memory(KIB);
    EXPECT_EQ(stored_by(load_large(), structure, sizeof structure, LIST), 5);
}

TEST(always_translates_what_auto_takes_for_a_number)
{
    CUfunction fill = load_named("_Z16pinshim_fill_u32Pjmmm");
    uint32_t *words = jetson_words(ASKED);
    CUdeviceptr device = fixture_device_pointer(words);

    EXPECT_EQ(received(fill, device, 77, LIST), 77);
    EXPECT_EQ(received(fill, device, client_address(words + 9), LIST), (uint32_t)(device + 36));
}

/* What is logged while a kernel faults, and the program hears of it twice. */
static const char *said_at_fault(CUfunction fill, CUdeviceptr at)
{
    sim_require();
    log_capture_begin();
    EXPECT_OK(kernel_launch(fill, NULL, at, 1, 0, 0));
    EXPECT_EQ(cu.CtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    EXPECT_EQ(cu.StreamSynchronize(NULL), CUDA_ERROR_ILLEGAL_ADDRESS);

    const char *text = log_capture_end();
    EXPECT(!strchr(text, '\n') || !strchr(text, '\n')[1]);
    return text;
}

TEST_ALONE(fault_names_the_word_that_was_left_and_its_kernel)
{
    CUfunction fill = load_named("_Z16pinshim_fill_u32mmmm");
    const char *text = said_at_fault(fill, client_address(jetson_words(UNUSED)));

    EXPECT_TEXT(text, "_Z16pinshim_fill_u32mmmm got 0x7f80000000");
    EXPECT_TEXT(text, "--host-pointers always");
}

TEST_ALONE(fault_is_otherwise_put_down_to_stored_addresses)
{
    words_registered(CU_MEMHOSTREGISTER_DEVICEMAP);
    const char *text = said_at_fault(fixture_kernels()->fill_u32, 64);

    EXPECT_TEXT(text, "--same-address");
    EXPECT_NO_TEXT(text, "--host-pointers always");
}

TEST_ALONE(fault_with_no_registered_range_is_not_explained)
{
    EXPECT_NO_TEXT(said_at_fault(fixture_kernels()->fill_u32, 64), "pinshim");
}
