/* Only a record: the bytes stay in the program's cached pages, and copies go the pageable way. */
#include "shim/strategy/operations.h"

CUresult pageable_create(const struct request *request, struct backing **created,
                         struct explanation *explanation)
{
    struct backing model = {.strategy = &strategies[BY_PAGEABLE],
                            .request = *request,
                            .promotable = true,
                            .why_slow = "it has only been copied, and the CPU makes those copies"};

    *created = backing_allocate(&model, sizeof model, explanation);
    return *created ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}
