#include "board/sim/region.h"

#include <sys/mman.h>

#include "board/common/profile.h"
#include "board/common/rules.h"
#include "board/sim/address.h"
#include "board/sim/context.h"
#include "board/sim/device.h"

size_t region_host_operands;

static struct span_set by_device;
static size_t device_bytes[BOARD_MAX_DEVICES];

static struct span_set *ledger_of(const struct region *region)
{
    return region->kind == REGION_PINNED ? &ledger_allocated : &ledger_registered;
}

/* Work that is still running keeps a region's bytes, but nothing finds it any more. */
static void region_withdraw(void *self)
{
    struct region *region = self;
    span_remove(&by_device, &region->device);
    span_remove(ledger_of(region), &region->host);
    if (region->kind == REGION_DEVICE && region->view)
        device_bytes[region->object.context->device] -= region->device.size;
}

static void region_finish(void *self)
{
    struct region *region = self;
    if (region->window)
        address_release(region->window);
    if (region->pinned.block)
        pinned_free(&region->pinned);
    else if (region->view)
        munmap(region->view, region->device.size);
    pin_drop(&region->pin);
}

static struct region *region_new(CUcontext context, enum region_kind kind, size_t size,
                                 unsigned flags)
{
    static unsigned long long last_id;
    struct region *region = object_new(OBJECT_REGION, sizeof *region, context, region_finish);
    if (region) {
        region->object.withdraw = region_withdraw;
        region->kind = kind;
        region->device.size = size;
        region->flags = flags;
        region->sync_memops = kind == REGION_DEVICE;
        region->id = ++last_id;
    }
    return region;
}

static bool give_device_address(struct region *region, bool own_address)
{
    size_t in_page = region->host.start % page_size();
    region->device.start = region->host.start;
    if (own_address) {
        uintptr_t page = address_reserve(in_page + region->device.size, &region->window);
        if (!page)
            return false;
        region->device.start = page + in_page;
    }
    return span_add(&by_device, &region->device);
}

/* Makes a region known, or destroys it if it has no bytes or that fails. */
static struct region *region_publish(struct region *region, bool has_bytes, bool own_address)
{
    if (has_bytes && give_device_address(region, own_address) &&
        (region->kind == REGION_DEVICE || span_add(ledger_of(region), &region->host)))
        return region;
    object_destroy(region);
    return NULL;
}

struct region *region_new_device(CUcontext context, size_t size)
{
    if (size > DEVICE_MEMORY - device_bytes[context->device])
        return NULL;
    struct region *region = region_new(context, REGION_DEVICE, size, 0);
    if (!region)
        return NULL;
    region->view = pages_new(size);
    if (region->view)
        device_bytes[context->device] += size;
    return region_publish(region, region->view != NULL, true);
}

struct region *region_new_pinned(CUcontext context, size_t size, unsigned flags)
{
    struct region *region = region_new(context, REGION_PINNED, size, flags);
    if (!region)
        return NULL;
    bool has_bytes = pinned_allocate(&region->pinned, size, context);
    region->host = (struct span){(uintptr_t)region->pinned.host, size};
    region->view = region->pinned.view;
    return region_publish(region, has_bytes, flags & CU_MEMHOSTALLOC_WRITECOMBINED);
}

struct region *region_new_registered(CUcontext context, struct span range, unsigned flags,
                                     const struct vma_survey *survey)
{
    struct region *region = region_new(context, REGION_REGISTERED, range.size, flags);
    if (!region)
        return NULL;
    region->host = range;
    pin_take(&region->pin, range, survey);
    return region_publish(region, true, board.tegra && !board.shares_page_tables);
}

struct region *region_at_device(uintptr_t address)
{
    struct span *span = span_find(&by_device, address, 1);
    return span ? CONTAINER_OF(span, struct region, device) : NULL;
}

struct region *region_at_host(uintptr_t address)
{
    struct span *span = span_find(&ledger_allocated, address, 1);
    if (!span)
        span = span_find(&ledger_registered, address, 1);
    return span ? CONTAINER_OF(span, struct region, host) : NULL;
}

struct region *region_at(uintptr_t address, size_t *offset)
{
    struct region *region = region_at_device(address);
    if (region) {
        *offset = address - region->device.start;
        return region;
    }
    region = region_at_host(address);
    *offset = region ? address - region->host.start : 0;
    return region;
}

bool region_read_only(const struct region *region)
{
    return region->kind == REGION_REGISTERED && (region->flags & CU_MEMHOSTREGISTER_READ_ONLY);
}

size_t region_device_bytes(CUdevice device)
{
    return device_bytes[device];
}

CUresult region_resolve(uintptr_t *address, size_t size, bool write)
{
    size_t offset;
    const struct region *region = region_at(*address, &offset);
    if (!region || size > region->device.size - offset || (write && region_read_only(region)))
        return CUDA_ERROR_INVALID_VALUE;
    *address = region->device.start + offset;
    return CUDA_SUCCESS;
}

void region_note_device_operand(uintptr_t address)
{
    region_host_operands += !region_at_device(address) && region_at_host(address);
}
