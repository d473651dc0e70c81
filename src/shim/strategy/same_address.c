/* Memory that libpinshim-alloc.so took from the driver: pinned from birth, under one address. */
#include "alloc/for_shim.h"
#include "shim/strategy/operations.h"

bool same_address_owns(uintptr_t host, size_t size)
{
    return pinshim_born_pinned && pinshim_born_pinned((const void *)host, size);
}

CUresult same_address_create(const struct request *request, struct backing **created,
                             struct explanation *explanation)
{
    struct backing model = {
        .strategy = &strategies[BY_SAME_ADDRESS], .request = *request, .device = request->host};

    *created = backing_allocate(&model, sizeof model, explanation);
    return *created ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}
