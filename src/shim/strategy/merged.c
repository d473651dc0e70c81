/*
 * Some drivers refuse a range that leaves its first mapping. NumPy splits large arrays in two, by
 * advising huge pages from their second page on; the same advice over all of it merges them again.
 */
#include "os/pages.h"
#include "os/vma.h"
#include "shim/strategy/operations.h"

#include <sys/mman.h>

/* Advice cannot be taken back, so it is given only where it could help. */
static bool could_merge(const struct request *request)
{
    struct vma_reader reader;
    struct vma vma;
    size_t count = 0;
    int protection = 0;
    bool alike = true;

    vma_open(&reader, request->host, request->host + request->size);
    for (; alike && vma_next(&reader, &vma); count++) {
        alike = vma_is_anonymous(&vma) && (!count || vma.protection == protection);
        protection = vma.protection;
    }
    return vma_close(&reader) && alike && count > 1;
}

CUresult merged_create(const struct request *request, struct backing **created,
                       struct explanation *explanation)
{
    bool advised = could_merge(request) &&
                   pages_advise(request->host, request->host + request->size, MADV_HUGEPAGE);

    if (advised)
        vma_forget();
    if (!advised && !strategy_forced()) {
        explanation->reason = "it has no mappings to merge";
        return CUDA_ERROR_NOT_SUPPORTED;
    }

    CUresult result = native_create(request, created, explanation);
    if (!result)
        (*created)->strategy = &strategies[BY_MERGING];
    return result;
}
