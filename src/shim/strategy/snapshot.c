/*
 * A read-only mapping of a file, such as a model's weights, is copied to pinned memory once. It
 * needs no twin, and costs a launch nothing.
 */
#include "os/fault.h"
#include "os/pages.h"
#include "os/vma.h"
#include "report/report.h"
#include "shim/pinned/pool.h"
#include "shim/strategy/operations.h"
#include "util/size.h"

#include <stdio.h>
#include <stdlib.h>

struct snapshot {
    struct backing backing;
    struct lease lease;
};

static struct snapshot *snapshot_of(const struct backing *backing)
{
    return CONTAINER_OF(backing, struct snapshot, backing);
}

static bool is_same_file(const struct vma *one, const struct vma *other)
{
    return one->inode == other->inode && one->device == other->device;
}

/*
 * Shared memory is a file too, but one that is there to be changed; and so is a file that this
 * process has mapped for writing. A writer in another process cannot be seen.
 */
bool snapshot_would_do(const struct request *request)
{
    uintptr_t end = request->host + request->size;
    enum memory_kind kind = request->memory.kind;
    struct vma_reader reader;
    struct vma file, vma;
    bool constant = true;

    if (request->memory.writable || settings()->strategy == STRATEGY_MIRROR ||
        (kind != MEMORY_PRIVATE_FILE && kind != MEMORY_SHARED_DISK) ||
        !vma_at(request->host, &file) || !memory_is_on_disk(file.device))
        return false;
    vma_open(&reader, 0, UINTPTR_MAX);
    while (constant && vma_next(&reader, &vma)) {
        bool writable = vma.protection & PROT_WRITE;
        if (vma.start < end && vma.end > request->host)
            constant = is_same_file(&vma, &file) && !writable;
        else
            constant = !(is_same_file(&vma, &file) && writable && vma.shared);
    }
    return vma_close(&reader) && constant;
}

struct segment snapshot_segment(const struct backing *backing, size_t offset)
{
    const struct lease *lease = &snapshot_of(backing)->lease;

    return (struct segment){lease->host + offset, lease->device + offset, lease->size - offset};
}

void snapshot_release(struct backing *backing, enum ending ending)
{
    (void)ending;
    pool_give(&snapshot_of(backing)->lease);
    free(backing);
}

static void copy_in(void *data)
{
    const struct snapshot *snapshot = data;

    pages_copy(snapshot->lease.host, snapshot->backing.request.host, snapshot->lease.size);
}

static CUresult fill(struct snapshot *snapshot, struct explanation *explanation)
{
    const struct request *request = &snapshot->backing.request;
    struct fault_scope scope;
    struct fault fault;

    explanation->reason = "no pinned memory can be had";
    CUresult result =
        pool_lease((struct lease_request){request->context, request->host, request->size, false},
                   NULL, &snapshot->lease);
    if (result)
        return result;

    explanation->reason = "its file cannot be read";
    fault_scope_open(&scope);
    bool copied = fault_try(copy_in, snapshot, &fault);
    fault_scope_close(&scope);
    return copied ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult snapshot_create(const struct request *request, struct backing **created,
                         struct explanation *explanation)
{
    struct backing model = {.strategy = &strategies[BY_SNAPSHOT], .request = *request};

    if (request->size > settings()->mirror_limit) {
        explanation->reason = "it is over the mirror limit";
        snprintf(explanation->detail, sizeof explanation->detail,
                 "the file must be copied to pinned memory, and the limit is %s (--mirror-limit)",
                 size_format(settings()->mirror_limit).text);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    struct backing *backing = backing_allocate(&model, sizeof(struct snapshot), explanation);
    if (!backing)
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = fill(snapshot_of(backing), explanation);
    if (result) {
        snapshot_release(backing, ENDING_UNDONE);
        return result;
    }
    report_count(COUNT_pinned_bytes_written, request->size);
    snprintf(explanation->detail, sizeof explanation->detail, "a read-only file, copied once");
    backing->device = snapshot_of(backing)->lease.device;
    *created = backing;
    return CUDA_SUCCESS;
}
