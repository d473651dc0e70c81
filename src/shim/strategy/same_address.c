/* Memory that libpinshim-alloc.so took from the driver: pinned from birth, under one address. */
#include "shim/strategy/backing.h"

extern bool pinshim_born_pinned(const void *start, size_t size)
    __attribute__((weak, visibility("default")));

bool same_address_owns(uintptr_t host, size_t size)
{
    return pinshim_born_pinned && pinshim_born_pinned((const void *)host, size);
}

static const struct backing_ops ops = {.segment = backing_in_place, .release = backing_free};

CUresult same_address_create(const struct request *request, struct backing **created,
                             struct remark *remark)
{
    CUresult result = backing_create_plain(&(struct backing){.ops = &ops,
                                                             .request = *request,
                                                             .strategy = STRATEGY_SAME_ADDRESS,
                                                             .device = request->host},
                                           created);

    if (result)
        remark->reason = "out of memory";
    return result;
}
