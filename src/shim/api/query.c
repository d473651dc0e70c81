/*
 * Questions about a pointer. The driver is asked about pinned memory that stands behind the range,
 * and whatever its answer says of that memory's place and identity is replaced by the range's.
 */
#include "os/pages.h"
#include "shim/api/api.h"
#include "shim/pinned/scratch.h"
#include "shim/registry/translation.h"

/* Far above the driver's own identifiers, which count up from 1. */
#define FIRST_IDENTIFIER (1ULL << 40)

struct subject {
    struct range *range;
    uintptr_t address;
    size_t offset;
};

bool api_conceals(void)
{
    return table_is_needed() || settings()->same_address;
}

/* An address that no driver knows. */
static uintptr_t stranger(void)
{
    return (uintptr_t)stranger;
}

/* Uses the rescued range at the argument's address, and points the argument at its pinned memory.
 */
static CUresult subject_open(struct subject *subject, void *argument)
{
    subject->address = address_in(argument);
    subject->range = table_use(subject->address, &subject->offset, false);
    if (!subject->range) {
        if (registry_conceals(subject->address))
            set_address(argument, stranger());
        return CUDA_SUCCESS;
    }

    const struct backing *backing = subject->range->backing;
    struct segment segment = backing->strategy->segment(backing, subject->offset);
    CUresult result =
        segment.device ? CUDA_SUCCESS : scratch_get(subject->range->context, &segment.host);
    if (result)
        table_unuse(subject->range);
    else
        set_address(argument, segment.host);
    return result;
}

static CUresult subject_close(const struct subject *subject, CUresult result)
{
    table_unuse(subject->range);
    return result;
}

static void put_word(void *value, uint64_t word)
{
    memcpy(value, &word, sizeof word);
}

static void correct(const struct subject *subject, int attribute, void *value)
{
    struct range *range = subject->range;
    uintptr_t start = subject->address - subject->offset;

    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        put_word(value, (uintptr_t)range->context);
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        if (range->backing->device)
            range_publish(range);
        put_word(value, range->backing->device ? range->backing->device + subject->offset
                                               : subject->address);
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        put_word(value, range->host + subject->offset);
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(unsigned char *)value = range->sync_memops;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        put_word(value, FIRST_IDENTIFIER + range->serial);
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        put_word(value, start);
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        put_word(value, range->size);
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        put_word(value, page_down(start));
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        put_word(value, page_up(start + range->size) - page_down(start));
        break;
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        if (range->flags & CU_MEMHOSTREGISTER_READ_ONLY)
            *(unsigned char *)value = CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ;
        break;
    default:
        break;
    }
}

CUresult api_attribute(struct call *call, void *value, int attribute, void *address)
{
    struct subject subject;
    CUresult result = value && attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER
                          ? registry_promote(address_in(address), NEED_POINTER)
                          : CUDA_SUCCESS;

    if (result || (result = subject_open(&subject, address)))
        return result;
    result = call_forward(call);
    if (!result && subject.range)
        correct(&subject, attribute, value);
    if (!result && attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
        translation_note(subject.address, TRAIT_TOLD | TRAIT_ASKED);
    return subject_close(&subject, result);
}

/*
 * Every is_pinned() makes this call, and asks for the device pointer in it. So a copy-only range is
 * not promoted, and answers with its host address, which copies take and launches translate.
 */
CUresult api_attributes(struct call *call, unsigned count, const int *attributes, void **values,
                        void *address)
{
    bool translates = settings()->host_pointers != HOST_POINTERS_NEVER;
    struct subject subject;

    for (unsigned i = 0; attributes && i < count; i++)
        if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
            registry_promote(address_in(address), translates ? NEED_POINTER_IF_ANY : NEED_POINTER);

    CUresult result = subject_open(&subject, address);
    if (result)
        return result;
    result = call_forward(call);
    for (unsigned i = 0; attributes && i < count && !result; i++) {
        bool is_pointer = attributes[i] == CU_POINTER_ATTRIBUTE_HOST_POINTER ||
                          attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
        if (subject.range && values[i])
            correct(&subject, attributes[i], values[i]);
        else if (is_pointer && values[i] && address_in(values[i]) == stranger())
            set_address(values[i], subject.address);
        if (values[i] && attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
            translation_note(subject.address,
                             address_in(values[i]) == subject.address ? TRAIT_OFFERED : TRAIT_TOLD);
    }
    return subject_close(&subject, result);
}

/* The flag is kept with the range, since the pinned memory behind it may serve others too. */
CUresult api_set_attribute(struct call *call, const void *value, int attribute, void *address)
{
    struct subject subject;
    CUresult result = subject_open(&subject, address);

    if (result)
        return result;
    if (subject.range && value && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        subject.range->sync_memops = *(const unsigned char *)value != 0;
    else
        result = call_forward(call);
    return subject_close(&subject, result);
}

CUresult api_host_flags(struct call *call, unsigned *flags, void *address)
{
    struct subject subject;
    CUresult result = subject_open(&subject, address);

    if (result)
        return result;
    result = call_forward(call);
    if (!result && subject.range)
        *flags =
            (subject.range->flags & CU_MEMHOSTREGISTER_PORTABLE) | CU_MEMHOSTREGISTER_DEVICEMAP;
    return subject_close(&subject, result);
}

CUresult api_address_range(struct call *call, CUdeviceptr *start, size_t *size, void *address)
{
    uintptr_t asked = address_in(address);
    struct range_lookup seen = table_peek(asked);

    /* Asked for nothing, the driver looks at neither the address nor the context. */
    if (!start && !size)
        return call_forward(call);
    if (seen.what != RANGE_RESCUED)
        return registry_conceals(asked) ? CUDA_ERROR_NOT_FOUND : call_forward(call);
    if (!context_is_present())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (start)
        *start = seen.start;
    if (size)
        *size = seen.size;
    return CUDA_SUCCESS;
}
