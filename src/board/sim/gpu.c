#include "board/sim/gpu.h"

#include <time.h>

#include "board/common/profile.h"
#include "board/sim/context.h"
#include "board/sim/queue.h"
#include "board/sim/region.h"

enum {
    ERROR_MISALIGNED_ADDRESS = 716,
    NS_PER_S = 1000000000,
    LONGEST_NAP_NS = 10000000
};

static bool may_use(const struct cursor *cursor, const struct region *region)
{
    return region && !(cursor->write && region_read_only(region));
}

bool cursor_move(struct cursor *cursor, uintptr_t address)
{
    pthread_mutex_lock(&sim_lock);
    if (cursor->region)
        object_release(cursor->region);
    struct region *region = region_at_device(address);
    cursor->region = may_use(cursor, region) ? region : NULL;
    cursor->bytes = NULL;
    if (cursor->region) {
        size_t offset = address - region->device.start;
        object_retain(region);
        cursor->start = address;
        cursor->size = region->device.size - offset;
        cursor->bytes = region->view ? region->view + offset
                                     : pin_reach(&region->pin, region->host.start + offset,
                                                 &cursor->size, cursor->write);
    } else if (!region && board.shares_page_tables && host_is_accessible(address, cursor->write)) {
        cursor->start = address;
        cursor->size = page_size() - address % page_size();
        cursor->bytes = (char *)address;
    }
    if (!cursor->bytes) {
        cursor->size = 0;
        cursor->context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    pthread_mutex_unlock(&sim_lock);
    return cursor->bytes != NULL;
}

void cursor_close(struct cursor *cursor)
{
    if (!cursor->region)
        return;
    pthread_mutex_lock(&sim_lock);
    object_release(cursor->region);
    pthread_mutex_unlock(&sim_lock);
    cursor->region = NULL;
    cursor->size = 0;
}

void *cursor_elements(struct cursor *cursor, uintptr_t address, size_t element, size_t *count)
{
    size_t size = smaller(*count, SIZE_MAX / element) * element;
    if (address % element) {
        cursor->context->fault = ERROR_MISALIGNED_ADDRESS;
        return NULL;
    }
    char *bytes = cursor_reach(cursor, address, &size);
    if (bytes && size < element) {
        cursor->context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
        return NULL;
    }
    *count = size / element;
    return bytes;
}

void *cursor_element(struct cursor *cursor, uintptr_t address, size_t element)
{
    size_t count = 1;
    return cursor_elements(cursor, address, element, &count);
}

uint64_t gpu_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

bool gpu_pause(CUcontext context, uint64_t ns)
{
    /* A sleep takes some 50 microseconds at the least, so a shorter pause has to spin. */
    const uint64_t shortest_nap_ns = 20000;
    uint64_t start = gpu_clock_ns();
    for (uint64_t spent = 0; !context->fault && !queue_stopping; spent = gpu_clock_ns() - start) {
        if (spent >= ns)
            return true;
        if (ns - spent >= shortest_nap_ns)
            nanosleep(&(struct timespec){0, (long)smaller(ns - spent, LONGEST_NAP_NS)}, NULL);
    }
    return false;
}
