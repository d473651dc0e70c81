/* Libraries opened with RTLD_DEEPBIND: served by the proxy, and warned of without it. */
#include "plugin.h"
#include "words.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define DRIVER "libcuda.so.1"
#define WARNING "use pinshim run --proxy"

static const char *const ways[] = {"linked", "looking-up"};

static void *open_library(const char *way, int flags)
{
    char program[PATH_MAX] = "", path[PATH_MAX + 64];

    test_note("%s", way);
    EXPECT(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    snprintf(path, sizeof path, "%s/libplugin-%s.so", dirname(program), way);

    void *library = dlopen(path, flags);
    if (!library)
        FAIL("%s", dlerror());
    return library;
}

static const struct plugin *open_plugin(const char *way, int binding)
{
    return dlsym(open_library(way, binding | RTLD_DEEPBIND), "plugin");
}

static void expect_filled(const struct plugin *opened, uint32_t *words, CUdeviceptr by)
{
    words[WORDS - 1] = 1;
    EXPECT_OK(opened->fill(by, 9, WORDS - 1));
    for (size_t i = 0; i < WORDS; i++)
        if (words[i] != (i < WORDS - 1 ? 9 : 1))
            FAIL("word %zu is %u", i, words[i]);
}

/* The first is loaded before the driver, and so loads it. */
TEST_ALONE(proxy_lets_a_plugin_work_on_the_programs_range)
{
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        const struct plugin *opened = open_plugin(ways[i], RTLD_NOW);
        log_capture_begin();
        uint32_t *words = words_registered(CU_MEMHOSTREGISTER_DEVICEMAP);
        expect_filled(opened, words, fixture_device_pointer(words));
        EXPECT_NO_TEXT(log_capture_end(), WARNING);
    }
}

TEST_ALONE(proxy_lets_the_program_work_on_a_plugins_range)
{
    fixture_kernels();
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        const struct plugin *opened = open_plugin(ways[i], RTLD_LAZY);
        uint32_t *words = (void *)pages_map_like_numpy(WORDS * sizeof *words);

        EXPECT_OK(opened->pin(words, WORDS * sizeof *words, 0));
        EXPECT_EQ(cu.MemHostRegister(words, 4, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        expect_filled(opened, words, client_address(words));
        EXPECT_OK(kernel_add_span(fixture_kernels(), NULL, client_address(words),
                                  client_address(words + 2), 1));
        EXPECT_OK(cu.CtxSynchronize());
        EXPECT_EQ(words[1], 10);
        EXPECT_OK(cu.MemHostUnregister(words));
    }
}

TEST_ALONE(proxy_has_just_the_calls_of_the_driver)
{
    const struct plugin *opened = open_plugin("looking-up", RTLD_NOW);
    void *handles[] = {dlopen(DRIVER, RTLD_NOW | RTLD_GLOBAL), RTLD_DEFAULT};
    const char *lacked = "cuLaunchHostFunc_v2";

    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        EXPECT(dlsym(handles[i], "cuDeviceGetCount"));
        EXPECT(dlsym(handles[i], "cuMemHostUnregister"));
        EXPECT(!dlerror());
        EXPECT(!dlsym(handles[i], lacked));
        const char *error = dlerror();
        EXPECT_TEXT(error ? error : "", lacked);
    }
    EXPECT(opened->find(handles[0], "cuDeviceGetCount"));
    EXPECT(!opened->find(handles[0], lacked));
    EXPECT(dlopen("libcuda.so", RTLD_NOW) == handles[0]);
}

#define FOUND(driver, member, suffix) ((__typeof__(cu.member))dlsym(driver, "cu" #member suffix))

static void load_use_and_unload(int (*close_library)(void *))
{
    void *driver = dlopen(DRIVER, RTLD_NOW), *bytes = pages_map(MIB);
    CUcontext context;

    EXPECT_OK(FOUND(driver, Init, "")(0));
    EXPECT_OK(FOUND(driver, CtxCreate, "_v2")(&context, 0, 0));
    EXPECT_OK(FOUND(driver, MemHostRegister, "_v2")(bytes, MIB, CU_MEMHOSTREGISTER_DEVICEMAP));
    EXPECT_OK(FOUND(driver, CtxDestroy, "_v2")(context));
    EXPECT_OK(close_library(driver));
    EXPECT(!dlopen(DRIVER, RTLD_NOW | RTLD_NOLOAD));
    EXPECT(!dlopen("libcuda-proxied.so.1", RTLD_NOW | RTLD_NOLOAD));
}

TEST_ALONE(unloading_takes_the_proxy_and_the_driver_away)
{
    const struct plugin *opened = open_plugin("looking-up", RTLD_NOW);

    /* Each round leaves a mapping behind, so that the next driver lands elsewhere. */
    load_use_and_unload(dlclose);
    load_use_and_unload(opened->close);
    load_use_and_unload(dlclose);
}

TEST_ALONE(shimless_proxy_is_the_driver)
{
    uint32_t *words = words_registered(CU_MEMHOSTREGISTER_DEVICEMAP);

    EXPECT(!shim_is_loaded());
    EXPECT(dlsym(client_handle(), "pinshim_proxy_marker"));
    expect_filled(open_plugin("linked", RTLD_NOW), words, fixture_device_pointer(words));
}

TEST_ALONE(warning_names_a_linked_plugin_once)
{
    open_plugin("linked", RTLD_NOW);
    log_capture_begin();
    words_registered(0);
    EXPECT_TEXT(log_capture_end(), "libplugin-linked.so reaches the driver");
    open_plugin("looking-up", RTLD_NOW);
    log_capture_begin();
    words_registered(0);
    EXPECT_NO_TEXT(log_capture_end(), WARNING);
}

TEST_ALONE(warning_comes_at_exit_if_the_shim_was_never_called)
{
    const struct plugin *opened = open_plugin("looking-up", RTLD_LAZY);
    int status;

    log_capture_begin();
    fflush(stdout);
    if (!fork())
        exit(opened->pin(&status, sizeof status, 0) != CUDA_ERROR_NOT_INITIALIZED);
    wait(&status);
    EXPECT_TEXT(log_capture_end(), "libplugin-looking-up.so reaches the driver");
    EXPECT_EQ(status, 0);
}

TEST_ALONE(warning_is_not_for_plugins_that_are_opened_plainly)
{
    log_capture_begin();
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        void *library = open_library(ways[i], RTLD_NOW);
        uint32_t *words = words_registered(0);
        expect_filled(dlsym(library, "plugin"), words, client_address(words));
        dlclose(library);
    }
    EXPECT_NO_TEXT(log_capture_end(), WARNING);
}
