#include "os/stacks.h"

#include "os/basics.h"
#include "os/lines.h"
#include "os/pages.h"

#include <sys/syscall.h>
#include <unistd.h>

#define USUAL_STACK (8 * MIB)

struct search {
    pid_t main_thread;
    uintptr_t start, end, lowest;
};

/* A thread's robust list lies in its control block, which libc puts at the top of its stack. */
static bool note_stack(int thread, void *data)
{
    struct search *search = data;
    uintptr_t top = 0;
    size_t size;

    if (thread != search->main_thread && !syscall(SYS_get_robust_list, thread, &top, &size) &&
        top >= search->start && top < search->end)
        search->lowest =
            min_size(search->lowest, page_down(top - min_size(top - search->start, USUAL_STACK)));
    return false;
}

uintptr_t stacks_begin_in(uintptr_t start, uintptr_t end)
{
    struct search search = {getpid(), start, end, end};
    bool is_listed = numbered_entries("/proc/self/task", note_stack, &search) != SCAN_FAILED;

    return is_listed ? search.lowest : start;
}
