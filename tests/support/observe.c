#include "observe.h"

#include "harness.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static struct {
    FILE *file;
    off_t start;
    int saved_stderr;
    char text[1 << 16];
} capture = {.saved_stderr = -1};

/* A failure is armed, and the case has not asked what became of it. */
static bool failure_unchecked;

bool setting_is(const char *variable, const char *value)
{
    const char *actual = getenv(variable);
    return actual && strcasecmp(actual, value) == 0;
}

static int is_shim(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    const char *name = basename(library->dlpi_name);
    return strncmp(name, "libpinshim", strlen("libpinshim")) == 0 && !strstr(name, "alloc");
}

bool shim_is_loaded(void)
{
    return dl_iterate_phdr(is_shim, NULL) != 0;
}

static void capture_abandon(void *unused)
{
    (void)unused;
    if (capture.file)
        fputs(log_capture_end(), stderr);
}

void log_capture_begin(void)
{
    const char *path = getenv("PINSHIM_LOG_FILE");
    capture.file = path ? fopen(path, "a+") : tmpfile();
    if (!capture.file) {
        FAIL("cannot open %s", path ? path : "a temporary file");
        return;
    }
    test_defer(capture_abandon, NULL);
    capture.start = lseek(fileno(capture.file), 0, SEEK_END);
    if (!path) {
        capture.saved_stderr = dup(STDERR_FILENO);
        dup2(fileno(capture.file), STDERR_FILENO);
    }
}

const char *log_capture_end(void)
{
    if (capture.saved_stderr >= 0) {
        dup2(capture.saved_stderr, STDERR_FILENO);
        close(capture.saved_stderr);
        capture.saved_stderr = -1;
    }
    ssize_t size =
        pread(fileno(capture.file), capture.text, sizeof capture.text - 1, capture.start);
    capture.text[size > 0 ? size : 0] = '\0';
    fclose(capture.file);
    capture.file = NULL;
    return capture.text;
}

/* The handle is kept: closing it would be an event that the shim reacts to. */
static void *driver_symbol(const char *name)
{
    static void *driver;
    if (!driver)
        driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    return driver ? dlsym(driver, name) : NULL;
}

bool sim_is_present(void)
{
    return driver_symbol("pinshim_board_count") != NULL;
}

static void *control(const char *name)
{
    void *function = driver_symbol(name);
    if (!function)
        test_skip("needs the simulated driver");
    return function;
}

void sim_require(void)
{
    control("pinshim_board_count");
}

long long sim_count(const char *what)
{
    long long count = ((long long (*)(const char *))control("pinshim_board_count"))(what);
    /* It would stay under any bound. */
    if (count < 0)
        FAIL("the simulated driver does not count '%s'", what);
    return count;
}

static void sim_disarm(void *unused)
{
    (void)unused;
    sim_fail("*", 0, 0);
}

void sim_fail(const char *name, long nth, int code)
{
    bool missed = failure_unchecked && !sim_failed();
    ((void (*)(const char *, long, int))control("pinshim_board_fail"))(name, nth, code);
    failure_unchecked = nth != 0;
    if (nth)
        test_defer(sim_disarm, NULL);
    if (missed)
        FAIL("the call that was to fail was never made");
}

bool sim_failed(void)
{
    failure_unchecked = false;
    return ((bool (*)(void))control("pinshim_board_failed"))();
}
