#include "board/sim/parameters.h"

#include <stdlib.h>
#include <string.h>

struct packed {
    const char *bytes;
    size_t size;
};

/* As in the real driver's nodes, an update moves the bytes and leaves the lists in place. */
struct values {
    void *list[MAX_PARAMETERS], *extra[5];
    size_t size;
    char *bytes;
};

/* The number after `key` in a declaration, or `otherwise`. */
static size_t number_after(const char *start, const char *end, const char *key, size_t otherwise)
{
    const char *found = memmem(start, (size_t)(end - start), key, strlen(key));
    return found ? strtoul(found + strlen(key), NULL, 10) : otherwise;
}

static size_t type_size(const char *start, const char *end)
{
    static const char *const types[] = {" .b", " .u", " .s", " .f"};
    size_t bits = 0;
    for (size_t i = 0; !bits && i < COUNT_OF(types); i++)
        bits = number_after(start, end, types[i], 0);
    return bits / 8;
}

bool parameters_parse(const char *text, struct parameters *parameters)
{
    const char *list_end = text + strcspn(text, "){");

    *parameters = (struct parameters){0};
    while ((text = strstr(text, ".param")) && text < list_end) {
        const char *end = text + strcspn(text, ",)");
        size_t element = type_size(text, end), size = element * number_after(text, end, "[", 1);
        size_t alignment = larger(number_after(text, end, ".align", element), 1);
        size_t offset = round_up(parameters->size, alignment);
        if (!size || parameters->count == MAX_PARAMETERS || offset + size > MAX_PARAMETER_BYTES)
            return false;
        parameters->each[parameters->count++] = (struct parameter){offset, size};
        parameters->size = offset + size;
        text = end;
    }
    return true;
}

static CUresult unpack(void **extra, struct packed *packed)
{
    *packed = (struct packed){0};
    for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            packed->bytes = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[1])
            packed->size = *(const size_t *)extra[1];
        else
            return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

/* `bytes` starts as zeros. Gives how many of them the launch has a value for. */
static CUresult gather(const struct parameters *parameters, const CUDA_KERNEL_NODE_PARAMS *launch,
                       CUresult if_too_long, char *bytes, size_t *size)
{
    struct packed packed;

    *size = parameters->size;
    if (launch->extra) {
        TRY(unpack(launch->extra, &packed));
        if (!packed.bytes || !packed.size || launch->kernelParams)
            return CUDA_ERROR_INVALID_VALUE;
        if (packed.size > parameters->size)
            return if_too_long;
        *size = packed.size;
        memcpy(bytes, packed.bytes, packed.size);
        return CUDA_SUCCESS;
    }
    for (unsigned i = 0; i < parameters->count; i++) {
        if (!launch->kernelParams || !launch->kernelParams[i])
            return CUDA_ERROR_INVALID_VALUE;
        memcpy(bytes + parameters->each[i].offset, launch->kernelParams[i],
               parameters->each[i].size);
    }
    return CUDA_SUCCESS;
}

CUresult parameters_read(const struct parameters *parameters, const CUDA_KERNEL_NODE_PARAMS *launch,
                         CUresult if_too_long, uint64_t words[TWIN_WORDS])
{
    char bytes[MAX_PARAMETER_BYTES];
    size_t size, word = 0;

    memset(bytes, 0, parameters->size);
    memset(words, 0, TWIN_WORDS * sizeof *words);
    if (!parameters->count)
        return CUDA_SUCCESS;
    TRY(gather(parameters, launch, if_too_long, bytes, &size));
    for (unsigned i = 0; i < parameters->count; i++) {
        struct parameter one = parameters->each[i];
        for (size_t at = 0; at < one.size && word < TWIN_WORDS; at += sizeof *words)
            memcpy(&words[word++], bytes + one.offset + at, smaller(one.size - at, sizeof *words));
    }
    return CUDA_SUCCESS;
}

CUresult parameters_copy(const struct parameters *parameters, CUDA_KERNEL_NODE_PARAMS *launch,
                         struct values **kept)
{
    if (!parameters->count) {
        launch->kernelParams = launch->extra = NULL;
        return CUDA_SUCCESS;
    }
    char *bytes = calloc(1, parameters->size);
    if (!bytes || (!*kept && !(*kept = calloc(1, sizeof **kept)))) {
        free(bytes);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    struct values *values = *kept;
    gather(parameters, launch, CUDA_SUCCESS, bytes, &values->size);
    free(values->bytes);
    values->bytes = bytes;
    for (unsigned i = 0; i < parameters->count; i++)
        values->list[i] = values->bytes + parameters->each[i].offset;
    values->extra[0] = CU_LAUNCH_PARAM_BUFFER_SIZE;
    values->extra[1] = &values->size;
    values->extra[2] = CU_LAUNCH_PARAM_BUFFER_POINTER;
    values->extra[3] = values->bytes;
    launch->kernelParams = launch->extra ? NULL : values->list;
    launch->extra = launch->extra ? values->extra : NULL;
    return CUDA_SUCCESS;
}

void parameters_free(struct values *kept)
{
    if (kept)
        free(kept->bytes);
    free(kept);
}
