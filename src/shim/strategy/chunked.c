/* Registers a range in pieces that the driver accepts, all of them or none. */
#include "os/pages.h"
#include "os/vma.h"
#include "report/report.h"
#include "shim/strategy/operations.h"
#include "util/size.h"

#include <stdio.h>
#include <stdlib.h>

#define XAVIER_LIMIT (4 * MIB)
#define SMALLEST_PIECE (16 * KIB)

struct piece {
    uintptr_t host;
    CUdeviceptr device;
};

struct chunked {
    struct backing backing;
    struct piece *pieces;
    size_t count, capacity;
    size_t pinned; /* bytes */
};

/* The largest piece known to work on each device, or 0. */
static atomic_size_t ceilings[16];

static struct chunked *chunked_of(const struct backing *backing)
{
    return CONTAINER_OF(backing, struct chunked, backing);
}

static size_t piece_index(const struct chunked *chunked, uintptr_t host)
{
    size_t low = 0;

    for (size_t high = chunked->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (chunked->pieces[middle].host <= host)
            low = middle;
        else
            high = middle;
    }
    return low;
}

struct segment chunked_segment(const struct backing *backing, size_t offset)
{
    const struct chunked *chunked = chunked_of(backing);
    uintptr_t host = backing->request.host + offset;
    size_t i = piece_index(chunked, host);
    uintptr_t end = i + 1 < chunked->count ? chunked->pieces[i + 1].host
                                           : backing->request.host + backing->request.size;

    return (struct segment){host, chunked->pieces[i].device + (host - chunked->pieces[i].host),
                            end - host};
}

void chunked_release(struct backing *backing, enum ending ending)
{
    struct chunked *chunked = chunked_of(backing);

    for (size_t i = chunked->count; i-- && ending != ENDING_WITH_CONTEXT;)
        DRIVER_UNDO(MemHostUnregister, (void *)chunked->pieces[i].host);
    report_pinned(-(ptrdiff_t)chunked->pinned);
    free(chunked->pieces);
    free(chunked);
}

static size_t under_xavier_limit(void)
{
    return XAVIER_LIMIT - page_size();
}

/* Half of what was refused, with a stop just under the one limit that has been reported. */
static size_t smaller_than(size_t refused)
{
    size_t half = page_up(refused / 2);

    if (refused > under_xavier_limit() && half < XAVIER_LIMIT)
        return under_xavier_limit();
    return half >= SMALLEST_PIECE && half < refused ? half : 0;
}

static bool make_room(struct chunked *chunked)
{
    if (chunked->count < chunked->capacity)
        return true;

    size_t capacity = max_size(16, 2 * chunked->capacity);
    struct piece *pieces = realloc(chunked->pieces, capacity * sizeof *pieces);
    if (pieces) {
        chunked->pieces = pieces;
        chunked->capacity = capacity;
    }
    return pieces != NULL;
}

/* Registers [start, end), lowering `*limit` whenever a piece is refused. */
static CUresult add_pieces(struct chunked *chunked, uintptr_t start, uintptr_t end, size_t *limit)
{
    while (start < end) {
        size_t extent = min_size(page_up(end) - page_down(start), *limit);
        size_t size = min_size(page_down(start) + extent, end) - start;

        if (!make_room(chunked))
            return CUDA_ERROR_OUT_OF_MEMORY;
        CUresult result =
            DRIVER(MemHostRegister, (void *)start, size, chunked->backing.request.flags);
        if (is_refusal(result) && (*limit = smaller_than(extent)))
            continue;
        if (result)
            return result;

        struct piece *piece = &chunked->pieces[chunked->count++];
        piece->host = start;
        chunked->pinned += size;
        report_pinned((ptrdiff_t)size);
        if ((result = DRIVER(MemHostGetDevicePointer, &piece->device, (void *)start, 0)))
            return result;
        start += size;
    }
    return CUDA_SUCCESS;
}

static CUresult add_all_pieces(struct chunked *chunked, size_t *limit)
{
    uintptr_t at = chunked->backing.request.host;
    uintptr_t end = at + chunked->backing.request.size;
    CUresult result = CUDA_SUCCESS;
    struct vma_reader reader;
    struct vma vma;

    vma_open(&reader, at, end);
    while (!result && at < end) {
        uintptr_t edge = vma_next(&reader, &vma) ? min_size(vma.end, end) : end;
        result = add_pieces(chunked, at, edge, limit);
        at = edge;
    }
    vma_close(&reader);
    return result;
}

/* Kernels index from one base pointer, so there is one only if the pieces are adjacent. */
static CUdeviceptr base_pointer(const struct chunked *chunked)
{
    const struct piece *first = chunked->pieces;

    for (size_t i = 1; i < chunked->count; i++)
        if (first[i].device - first->device != first[i].host - first->host)
            return 0;
    return chunked->count ? first->device : 0;
}

CUresult chunked_create(const struct request *request, struct backing **created,
                        struct explanation *explanation)
{
    atomic_size_t *ceiling = &ceilings[(size_t)request->device % COUNT_OF(ceilings)];
    size_t limit = strategy_forced() ? under_xavier_limit() : *ceiling;
    struct backing model = {.strategy = &strategies[BY_CHUNKS], .request = *request};
    struct backing *backing = backing_allocate(&model, sizeof(struct chunked), explanation);

    if (!backing)
        return CUDA_ERROR_OUT_OF_MEMORY;
    limit = limit ? limit : SIZE_MAX;

    struct chunked *chunked = chunked_of(backing);
    CUresult result = add_all_pieces(chunked, &limit);
    if (result) {
        explanation->reason = "the driver refuses its pieces too";
        chunked_release(backing, ENDING_UNDONE);
        return result;
    }
    /* A lower limit is more likely a passing shortage, and would slow every later range. */
    if (limit != SIZE_MAX && limit >= under_xavier_limit())
        *ceiling = limit;

    backing->device = base_pointer(chunked);
    backing->has_seams = chunked->count > 1;
    backing->promotable = true;
    snprintf(explanation->detail, sizeof explanation->detail, "%zu piece%s, %s on the device",
             chunked->count, chunked->count == 1 ? "" : "s",
             backing->device ? "adjacent" : "apart");
    *created = backing;
    return CUDA_SUCCESS;
}
