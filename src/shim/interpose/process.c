/* The process's own events: its start and exit, and libraries that it closes. */
#include "os/symbols.h"
#include "proxy/proxy.h"
#include "report/report.h"
#include "shim/api/api.h"
#include "shim/interpose/deepbind.h"
#include "shim/interpose/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

/* What the compiler's start files would define. Without them, a process starts and ends sooner. */
void *__dso_handle = &__dso_handle;

/* Letter by letter, since a string to compare with would be one more page to fault in. */
static bool may_name_report_or_log(const char *entry)
{
    return entry[0] == 'P' && entry[1] == 'I' && entry[2] == 'N' && entry[3] == 'S' &&
           entry[4] == 'H' && entry[5] == 'I' && entry[6] == 'M' && entry[7] == '_' &&
           (entry[8] == 'R' || entry[8] == 'L');
}

/* A report and a warning may be due even if the shim is never called. */
__attribute__((noinline)) static void prepare_for_exit(void)
{
    struct settings found = settings_peek();

    if (found.report)
        report_at_exit();
    if (found.log >= LOG_WARN)
        deepbind_watch();
}

/* This is all that a process without CUDA runs, so it stays within this file and libc. */
__attribute__((constructor)) static void start(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (may_name_report_or_log(*entry)) {
            prepare_for_exit();
            break;
        }
    }
}

/* AddressSanitizer would refuse to start behind a preload. A program's own options win. */
EXPORTED const char *__asan_default_options(void);
UNCHECKED const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

int dlclose_in_libc(void *handle)
{
    static void *_Atomic next;

    if (!next)
        next = symbols_next("dlclose").address;
    return ((int (*)(void *))next)(handle);
}

/* The shim holds no reference to the driver, so it must notice when the program lets it go. */
static void forget_closed_libraries(void)
{
    int saved = errno;

    hooks_forget_linked();
    api_library_closed();
    errno = saved;
}

EXPORTED int dlclose(void *handle)
{
    deepbind_look();

    int result = dlclose_in_libc(handle);
    forget_closed_libraries();
    return result;
}

/* A library that was opened with RTLD_DEEPBIND may have closed the last driver unseen. */
void pinshim_proxy_loaded(void)
{
    deepbind_is_served();
    forget_closed_libraries();
}

void *pinshim_proxy_wrap(const char *symbol)
{
    enum hook hook = hook_by_symbol(symbol);
    void *real = driver_symbol(symbol);

    return real && hook != HOOK_COUNT ? hook_wrap(hook, BY_DLSYM, real) : real;
}
