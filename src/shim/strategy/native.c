/* The driver takes the range as it is. Unregistering it is the program's own call, forwarded. */
#include "shim/strategy/backing.h"

static const struct backing_ops ops = {.release = backing_free};

CUresult native_record(const struct request *request, struct backing **created)
{
    return backing_create_plain(
        &(struct backing){
            .ops = &ops, .request = *request, .strategy = STRATEGY_NATIVE, .transparent = true},
        created);
}

void native_unregister(uintptr_t host)
{
    if (DRIVER(MemHostUnregister, (void *)host))
        DRIVER(MemHostUnregister, (void *)host);
}

CUresult native_create(const struct request *request, struct backing **created,
                       struct remark *remark)
{
    struct backing *backing = NULL;
    CUresult result = native_record(request, &backing);

    if (!result)
        result = DRIVER(MemHostRegister, (void *)request->host, request->size, request->flags);
    if (!result) {
        *created = backing;
        return CUDA_SUCCESS;
    }
    backing_free(backing, ENDING_ORDINARY);
    remark->reason = "the driver refuses it";
    return result;
}
