#include "alloc/born.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "alloc/caller.h"
#include "alloc/helper.h"
#include "alloc/live.h"
#include "alloc/lock.h"
#include "alloc/next.h"
#include "alloc/settings.h"
#include "alloc/spares.h"

/* What the program's thread gets back when it leaves this library. */
struct thread_state {
    int error, cancel_state;
    bool ordinary_only;
};

static struct thread_state at_fork; /* guarded by lock.h */

static struct thread_state enter(void)
{
    struct thread_state state = {.error = errno, .ordinary_only = helper_ordinary_only};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancel_state);
    helper_ordinary_only = true;
    return state;
}

static void leave(struct thread_state state)
{
    helper_ordinary_only = state.ordinary_only;
    pthread_setcancelstate(state.cancel_state, NULL);
    errno = state.error;
}

static void retire(const struct block *block)
{
    if (!block->base) {
        munmap(block->start, block->length);
        return;
    }
    spares_put(block);
    helper_trim_spares();
}

static void *allocate(size_t alignment, size_t size)
{
    size_t page = getpagesize();
    size_t length = (size + page - 1) & -page;
    if (alignment < page)
        alignment = page;

    struct block block;
    if (!length ||
        !(spares_take(&block, alignment, length) || helper_allocate(&block, alignment, length)))
        return NULL;

    lock_take();
    bool added = live_add(&block);
    lock_drop();
    if (!added)
        retire(&block);
    return added ? block.start : NULL;
}

void *born_allocate(size_t alignment, size_t size, const void *return_address)
{
    if (helper_ordinary_only || !pinned_is_possible() || live_is_full())
        return NULL;

    struct thread_state state = enter();
    bool wanted =
        (settings_start_early() || caller_sees_driver()) && caller_is_program(return_address);
    void *memory = wanted ? allocate(alignment, size) : NULL;
    leave(state);
    return memory;
}

void born_free(void *memory)
{
    struct thread_state state = enter();
    struct block block;
    lock_take();
    bool removed = live_remove(memory, &block);
    lock_drop();
    if (removed)
        retire(&block);
    leave(state);
}

static void before_fork(void)
{
    lock_take();
    at_fork = enter();
    live_before_fork();
}

/* errno is left as it is, since it may be the reason why the fork failed. */
static void end_fork(int error)
{
    at_fork.error = error;
    leave(at_fork);
    lock_drop();
}

static void after_fork_in_parent(void)
{
    int error = errno;
    live_after_fork_in_parent();
    end_fork(error);
}

static void after_fork_in_child(void)
{
    live_after_fork_in_child();
    spares_after_fork_in_child();
    pinned_after_fork_in_child();
    end_fork(at_fork.error);
}

/* No size is listed until this has run, so earlier allocations are ordinary. */
__attribute__((constructor)) static void start(void)
{
    struct thread_state state = enter();
    next(); /* later, its lookup could clear a pending dlerror, or wait for the loader */
    caller_prepare();
    if (pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0)
        settings_read();
    leave(state);
}
