/* The table of strategies, and the operations that several rows share. */
#include "shim/gpu/idle_work.h"
#include "shim/gpu/poll.h"
#include "shim/pinned/block.h"
#include "shim/strategy/operations.h"

#include <stdlib.h>

static CUresult forward(struct backing *backing, struct original original)
{
    (void)backing;
    return original.call(original.data);
}

/* What the driver would do: refuse during a capture, and wait for the GPU. */
static CUresult drain(struct backing *backing, struct original original)
{
    CUresult result = block_probe_capture(backing->request.context);

    (void)original;
    if (!result && !(result = poll_drain(backing->request.context, EVERY_CONTEXT)))
        idle_work_run();
    return result;
}

static void just_free(struct backing *backing, enum ending ending)
{
    (void)ending;
    free(backing);
}

static struct segment in_place(const struct backing *backing, size_t offset)
{
    return (struct segment){backing->request.host + offset,
                            backing->device ? backing->device + offset : 0,
                            backing->request.size - offset};
}

/* clang-format off */
const struct strategy_row strategies[STRATEGY_ROWS] = {
    [BY_NATIVE] = {
        .name = STRATEGY_NATIVE, .pins_own_pages = true, .copying = COPIED_BY_DRIVER,
        .create = native_create, .unregister = forward, .release = native_release,
        .segment = in_place},
    [BY_MERGING] = {
        .name = STRATEGY_MERGED, .pins_own_pages = true, .copying = COPIED_BY_DRIVER,
        .create = merged_create, .unregister = forward, .release = native_release,
        .segment = in_place},
    /* Users know the two ways of making one registration out of several things as `merged`. */
    [BY_SHARING_PAGES] = {
        .name = STRATEGY_MERGED, .pins_own_pages = true, .copying = COPIED_IN_SEGMENTS,
        .create = shared_pages_create, .unregister = drain, .release = shared_pages_release,
        .segment = in_place},
    [BY_CHUNKS] = {
        .name = STRATEGY_CHUNKED, .pins_own_pages = true, .copying = COPIED_IN_SEGMENTS,
        .promoted_to = &strategies[BY_MAPPING],
        .create = chunked_create, .unregister = drain, .release = chunked_release,
        .segment = chunked_segment},
    [BY_PAGEABLE] = {
        .name = STRATEGY_PAGEABLE, .copying = COPIED_BY_CPU,
        .promoted_to = &strategies[BY_MAPPING],
        .create = pageable_create, .unregister = drain, .release = just_free,
        .segment = in_place},
    [BY_MAPPING] = {
        .name = STRATEGY_MAPPED, .copying = COPIED_IN_SEGMENTS,
        .create = mapped_create, .unregister = drain, .release = mapped_release,
        .segment = mapped_segment, .touch = mapped_touch,
        .open_to_kernels = mapped_open_to_kernels,
        .suspend = mapped_suspend, .resume = mapped_resume, .rebuild = mapped_rebuild},
    [BY_SAME_ADDRESS] = {
        .name = STRATEGY_SAME_ADDRESS, .pins_own_pages = true, .copying = COPIED_IN_SEGMENTS,
        .create = same_address_create, .unregister = drain, .release = just_free,
        .segment = in_place},
};
/* clang-format on */

const struct strategy_row *strategy_forced(void)
{
    static const struct strategy_row *const named[STRATEGY_COUNT] = {
        [STRATEGY_NATIVE] = &strategies[BY_NATIVE],  [STRATEGY_MERGED] = &strategies[BY_MERGING],
        [STRATEGY_CHUNKED] = &strategies[BY_CHUNKS], [STRATEGY_PAGEABLE] = &strategies[BY_PAGEABLE],
        [STRATEGY_MAPPED] = &strategies[BY_MAPPING], [STRATEGY_MIRROR] = &strategies[BY_MAPPING],
    };

    return named[settings()->strategy];
}

bool strategy_is_allowed(enum strategy_id id)
{
    return !strategy_forced() || strategy_forced() == &strategies[id];
}

bool strategy_stand_ins_allowed(void)
{
    return !strategy_forced() || !strategy_forced()->pins_own_pages;
}

bool strategy_may_stand_in(CUdevice device, bool otherwise)
{
    const struct strategy_row *forced = strategy_forced();

    return (forced && !forced->pins_own_pages) ||
           !driver_attribute(device, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
                             !otherwise);
}

struct backing *backing_allocate(const struct backing *model, size_t size,
                                 struct explanation *explanation)
{
    struct backing *backing = calloc(1, size);

    if (backing)
        *backing = *model;
    else
        explanation->reason = "out of memory";
    return backing;
}

static void release_when_idle(void *backing, bool context_ended)
{
    backing_release(backing, context_ended ? ENDING_WITH_CONTEXT : ENDING_ORDINARY);
}

void backing_retire(struct backing *backing)
{
    if (backing->strategy->pins_own_pages)
        idle_work_defer(backing->request.context, release_when_idle, backing);
    else
        backing_release(backing, ENDING_ORDINARY);
}

CUdeviceptr backing_device_address(const struct backing *backing)
{
    CUdeviceptr device = backing->device;

    if (!backing_is_rescued(backing))
        DRIVER(MemHostGetDevicePointer, &device, (void *)backing->request.host, 0);
    return device;
}
