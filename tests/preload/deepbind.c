/* Libraries that are opened with RTLD_DEEPBIND share the program's ranges. */
#include "fake/plugin.h"
#include "fake/runtime.h"
#include "fakes.h"

#include <dlfcn.h>

#define DRIVER "libcuda.so.1"
#define LINKED_PLUGIN "$ORIGIN/fake/libplugin-linked.so"
#define LOOKING_PLUGIN "$ORIGIN/fake/libplugin-looking-up.so"

enum {
    WORDS = 256 * 1024
};

static const char *const plugins[] = {LINKED_PLUGIN, LOOKING_PLUGIN};

/* $ORIGIN is the folder of dlopen's caller. */
static const struct plugin *open_plugin(const char *path, int binding)
{
    void *library = dlopen(path, binding | RTLD_DEEPBIND);

    test_note("%s", path);
    if (!library)
        FAIL("%s", dlerror());
    return dlsym(library, "plugin");
}

static uint32_t *new_words(void)
{
    return (void *)(pages_map_like_numpy(WORDS * sizeof(uint32_t) + 8) + 8);
}

static void expect_filled(const struct plugin *opened, uint32_t *words)
{
    words[WORDS - 1] = 1;
    EXPECT_OK(opened->fill(fixture_device_pointer(words), 9, WORDS - 1));
    for (size_t i = 0; i < WORDS; i++)
        if (words[i] != (i < WORDS - 1 ? 9 : 1))
            FAIL("word %zu is %u", i, words[i]);
}

static void expect_shared_ranges(const struct plugin *opened)
{
    uint32_t *programs = new_words(), *plugins_own = new_words();

    fixture_context();
    fixture_register(programs, WORDS * sizeof *programs, CU_MEMHOSTREGISTER_DEVICEMAP);
    expect_filled(opened, programs);
    EXPECT_OK(opened->pin(plugins_own, WORDS * sizeof *programs, 0));
    EXPECT_TAKEN(cu.MemHostRegister(plugins_own, 4, 0));
    expect_filled(opened, plugins_own);
    EXPECT_OK(cu.MemHostUnregister(plugins_own));
}

TEST_ALONE(a_plugin_that_brings_the_driver_with_it)
{
    expect_shared_ranges(open_plugin(LINKED_PLUGIN, RTLD_NOW));
}

TEST_ALONE(a_plugin_that_opens_the_driver_itself)
{
    const struct plugin *opened = open_plugin(LOOKING_PLUGIN, RTLD_NOW);

    EXPECT_EQ(opened->pin(new_words(), 4, 0), CUDA_ERROR_NOT_INITIALIZED);
    expect_shared_ranges(opened);
}

TEST_ALONE(plugins_that_come_after_the_driver)
{
    fixture_context();
    for (size_t i = 0; i < COUNT_OF(plugins); i++)
        expect_shared_ranges(open_plugin(plugins[i], RTLD_LAZY));
}

TEST_ALONE(a_plugin_whose_runtime_refuses_by_itself)
{
    const struct runtime_user *user =
        symbol(fake_open(FAKE_LIBRARY("user-10"), RTLD_DEEPBIND), "runtime_user");
    int (*looked_up)(void *) = symbol(fake_open("libcudart.so.10", 0), "cudaHostUnregister");
    uint8_t *bytes = pages_map(MIB);

    fixture_kernels();
    user->set_style(RUNTIME_REFUSES);
    EXPECT_OK(user->host_register(bytes, MIB, CU_MEMHOSTREGISTER_DEVICEMAP));
    expect_kernel_reaches(bytes, MIB);
    EXPECT_OK(looked_up(bytes));
    EXPECT_OK(user->get_last_error());
}

TEST_ALONE(no_driver_is_loaded_for_a_plugin_that_needs_none)
{
    fake_open(FAKE_LIBRARY("bystander"), RTLD_DEEPBIND);
    EXPECT(!dlerror());
    EXPECT(!dlopen(DRIVER, RTLD_NOW | RTLD_NOLOAD));
    EXPECT(!dlopen("libno-such.so", RTLD_NOW | RTLD_DEEPBIND));
    EXPECT_TEXT(dlerror() ?: "", "libno-such.so");
}

TEST_ALONE(the_driver_has_just_the_calls_that_it_had)
{
    const struct plugin *opened = open_plugin(LOOKING_PLUGIN, RTLD_NOW);
    void *handles[] = {dlopen(DRIVER, RTLD_NOW | RTLD_GLOBAL), RTLD_DEFAULT};
    const char *lacked = "cuLaunchHostFunc_v2";

    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        EXPECT(dlsym(handles[i], "cuDeviceGetCount"));
        EXPECT(dlsym(handles[i], "cuMemHostUnregister"));
        EXPECT(!dlerror());
        EXPECT(!dlsym(handles[i], lacked));
        EXPECT_TEXT(dlerror() ?: "", lacked);
    }
    EXPECT(opened->find(handles[0], "cuDeviceGetCount"));
    EXPECT(!opened->find(handles[0], lacked));
}

TEST_ALONE(a_plugin_sets_its_signal_handlers_through_the_shim)
{
    Dl_info owner;

    EXPECT(dladdr(open_plugin(LOOKING_PLUGIN, RTLD_NOW)->sigaction, &owner));
    EXPECT_TEXT(owner.dli_fname, "libpinshim");
}

#define FOUND(driver, member, suffix) ((__typeof__(cu.member))dlsym(driver, "cu" #member suffix))

TEST_ALONE(unloading_leaves_nothing_of_the_old_driver)
{
    const struct plugin *looking = open_plugin(LOOKING_PLUGIN, RTLD_NOW);

    /* Each round leaves a mapping behind, so that the next driver lands elsewhere. */
    for (int round = 0; round < 3; round++) {
        void *library = dlopen(LINKED_PLUGIN, RTLD_NOW | RTLD_DEEPBIND);
        const struct plugin *linked = dlsym(library, "plugin");
        CUcontext context;

        EXPECT_OK(FOUND(library, Init, "")(0));
        EXPECT_OK(FOUND(library, CtxCreate, "_v2")(&context, 0, 0));
        EXPECT_OK(linked->pin(pages_map(MIB), MIB, CU_MEMHOSTREGISTER_DEVICEMAP));
        EXPECT_OK(FOUND(library, CtxDestroy, "_v2")(context));
        EXPECT_OK((round == 1 ? looking->close : dlclose)(library));
        EXPECT(!dlopen(DRIVER, RTLD_NOW | RTLD_NOLOAD));
    }
}

TEST_ALONE(switched_off_a_plugin_gets_the_bare_driver)
{
    fixture_context();
    for (size_t i = 0; i < COUNT_OF(plugins); i++)
        EXPECT_EQ(open_plugin(plugins[i], RTLD_NOW)->pin(new_words(), 4, 0),
                  CUDA_ERROR_NOT_SUPPORTED);
}
