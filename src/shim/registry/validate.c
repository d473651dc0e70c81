#include "shim/registry/validate.h"

#include "os/pages.h"
#include "shim/alias/alias.h"

enum {
    KNOWN_FLAGS = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                  CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY
};

bool validate_arguments(const struct request *request)
{
    return request->host && request->size && request->size <= UINTPTR_MAX - page_size() &&
           request->host <= UINTPTR_MAX - page_size() - request->size &&
           !(request->flags & ~KNOWN_FLAGS);
}

static void note_if_known(uintptr_t address, void *known)
{
    *(bool *)known |= driver_pointer_facts(address).type != 0;
}

const char *validate_memory(struct request *request)
{
    uintptr_t end = request->host + request->size;
    bool known = false;

    note_if_known(request->host, &known);
    note_if_known(end - 1, &known);
    /* Asked first, since the room for the list of mappings could land in the range's hole. */
    request->memory = pages_are_mapped(request->host, end)
                          ? memory_inspect(request->host, end, note_if_known, &known)
                          : (struct memory){.kind = MEMORY_INACCESSIBLE};
    /* An alias of ours is a dma-buf too, but can serve the range. */
    if (request->memory.kind == MEMORY_DMA_BUF &&
        alias_can_reclaim(request->host, request->size, request->context))
        request->memory.kind = MEMORY_PRIVATE;
    /* Nor is it shared memory: a second mapping of it would stay on the block when the alias ends.
     */
    if (request->memory.kind == MEMORY_SHARED && alias_overlaps(request->host, end))
        request->memory.kind = MEMORY_PRIVATE;
    if (known)
        return "the driver allocated this memory itself";
    if (request->memory.kind == MEMORY_INACCESSIBLE)
        return "part of it is unmapped or inaccessible";
    if ((request->memory.kind == MEMORY_DEVICE) != !!(request->flags & CU_MEMHOSTREGISTER_IOMEMORY))
        return "IOMEMORY is for a device's pages, and only for them";
    return NULL;
}

const char *validate_pinning(const struct request *request)
{
    if (request->flags & CU_MEMHOSTREGISTER_READ_ONLY)
        return NULL;
    if (!request->memory.writable)
        return "it is read-only, and READ_ONLY was not given (--copy-only accepts it)";
    if (request->memory.kind == MEMORY_SHARED_DISK)
        return "a disk file's pages cannot be pinned for writing (--copy-only accepts it)";
    return NULL;
}
