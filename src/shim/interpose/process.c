/* The process's own events: its start, and libraries that it opens and closes. */
#include "os/symbols.h"
#include "report/report.h"
#include "shim/api/api.h"
#include "shim/interpose/deepbind.h"
#include "shim/interpose/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

/* A report is due even if the shim is never called. */
__attribute__((constructor)) static void start(void)
{
    if (getenv("PINSHIM_REPORT") && settings_peek().report)
        report_at_exit();
}

/* AddressSanitizer would refuse to start behind a preload. A program's own options win. */
EXPORTED const char *__asan_default_options(void);
UNCHECKED const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

EARLY struct verdict dlopen_decide(const char *file, int mode)
{
    if (file && (mode & RTLD_DEEPBIND))
        deepbind_prepare();
    return (struct verdict){(void *)NEXT(dlopen), NULL};
}

/* The shim keeps no reference to the driver, so it must notice when the program lets it go. */
EXPORTED int dlclose(void *handle)
{
    int result = NEXT(dlclose)(handle), saved = errno;

    hooks_forget_linked();
    api_library_closed();
    errno = saved;
    return result;
}
