/* Only a record: the bytes stay in the program's cached pages, and copies go the pageable way. */
#include "shim/strategy/backing.h"

static const struct backing_ops ops = {.segment = backing_in_place, .release = backing_free};

CUresult pageable_create(const struct request *request, struct backing **created,
                         struct remark *remark)
{
    CUresult result = backing_create_plain(
        &(struct backing){
            .ops = &ops, .request = *request, .strategy = STRATEGY_PAGEABLE, .movable = true},
        created);

    if (result)
        remark->reason = "out of memory";
    return result;
}
