/* The driver takes the range as it is. Unregistering it is the program's own call, forwarded. */
#include "report/report.h"
#include "shim/strategy/operations.h"

#include <stdlib.h>

CUresult native_record(const struct request *request, struct backing **created)
{
    struct backing model = {.strategy = &strategies[BY_NATIVE], .request = *request};

    if (!(*created = backing_allocate(&model, sizeof model, &(struct explanation){0})))
        return CUDA_ERROR_OUT_OF_MEMORY;
    report_pinned((ptrdiff_t)request->size);
    return CUDA_SUCCESS;
}

void native_release(struct backing *backing, enum ending ending)
{
    if (ending == ENDING_UNDONE)
        DRIVER_UNDO(MemHostUnregister, (void *)backing->request.host);
    report_pinned(-(ptrdiff_t)backing->request.size);
    free(backing);
}

CUresult native_create(const struct request *request, struct backing **created,
                       struct explanation *explanation)
{
    CUresult result = DRIVER(MemHostRegister, (void *)request->host, request->size, request->flags);

    if (!result && (result = native_record(request, created)))
        DRIVER_UNDO(MemHostUnregister, (void *)request->host);
    if (result)
        explanation->reason = "the driver refuses it";
    return result;
}
