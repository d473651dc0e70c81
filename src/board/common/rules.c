#include "board/common/rules.h"

#include "board/common/profile.h"
#include "board/common/util.h"
#include "board/common/vma.h"

struct span_set ledger_registered, ledger_allocated;

static bool crosses_vmas(uintptr_t start, size_t size)
{
    struct vma_survey survey;
    return vma_survey(start, size, &survey) && !survey.hole && survey.count > 1;
}

static bool shares_granule(uintptr_t start, size_t size)
{
    uintptr_t first = round_down(start, board.granule);
    return span_find(&ledger_registered, first, round_up(start + size, board.granule) - first);
}

CUresult rules_check_register(uintptr_t start, size_t size, unsigned flags)
{
    if (board.refuses_all)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!start || !size || size > PTRDIFF_MAX || start + size < start || flags > 0xf)
        return CUDA_ERROR_INVALID_VALUE;
    if (board.lacks_read_only && (flags & CU_MEMHOSTREGISTER_READ_ONLY))
        return CUDA_ERROR_NOT_SUPPORTED;
    if (span_find(&ledger_allocated, start, size))
        return CUDA_ERROR_INVALID_VALUE;
    if (span_find(&ledger_registered, start, size) ||
        (board.granule && shares_granule(start, size)))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    if ((board.max_range && size >= board.max_range) ||
        (board.one_vma && crosses_vmas(start, size)))
        return board.refusal;
    return rules_check_allocate(size);
}

CUresult rules_check_allocate(size_t size)
{
    size_t pinned = ledger_registered.bytes + ledger_allocated.bytes;
    if (size > PTRDIFF_MAX || (board.max_pinned && pinned + size > board.max_pinned))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return CUDA_SUCCESS;
}

void rules_limit_attribute(int attribute, int *value)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
        if (board.refuses_all)
            *value = 0;
        break;
    case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED:
        if (board.lacks_read_only)
            *value = 0;
        break;
    default:
        break;
    }
}
