#include "shim/gpu/driver.h"

#include "os/basics.h"
#include "os/symbols.h"

#define DRIVER_CALL_NAME(name, suffix, ...) "cu" #name #suffix,
static const char names[][40] = {DRIVER_CALLS(DRIVER_CALL_NAME)};

static void *_Atomic functions[DRIVER_CALL_COUNT];

/* Only attributes that are 0 or 1 are asked for. Each is kept plus one, so that 0 is unknown. */
static _Atomic unsigned char attributes[16][128];

void *driver_symbol(const char *name)
{
    return symbols_in_library(DRIVER_LIBRARY, name);
}

void *driver_function(enum driver_call call)
{
    void *function = functions[call];

    if (!function) {
        function = driver_symbol(names[call]);
        functions[call] = function;
    }
    return function;
}

bool driver_check_unloaded(void)
{
    size_t call = 0;

    while (call < DRIVER_CALL_COUNT && !functions[call])
        call++;
    if (call == DRIVER_CALL_COUNT || functions[call] == driver_symbol(names[call]))
        return false;
    for (; call < DRIVER_CALL_COUNT; call++)
        functions[call] = NULL;
    for (size_t device = 0; device < COUNT_OF(attributes); device++)
        for (size_t i = 0; i < COUNT_OF(attributes[0]); i++)
            attributes[device][i] = 0;
    return true;
}

int driver_attribute(CUdevice device, int attribute, int otherwise)
{
    bool cached = (size_t)device < COUNT_OF(attributes);
    int value = cached ? attributes[device][attribute] - 1 : -1;

    if (value >= 0)
        return value;
    if (DRIVER(DeviceGetAttribute, &value, attribute, device))
        return otherwise;
    if (cached)
        attributes[device][attribute] = 1 + (value != 0);
    return value != 0;
}

struct pointer_facts driver_pointer_facts(uintptr_t address)
{
    struct pointer_facts facts = {0};
    int asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *answers[] = {&facts.type, &facts.start, &facts.size};

    if (DRIVER(PointerGetAttributes, COUNT_OF(asked), asked, answers, address) || !facts.type)
        return (struct pointer_facts){0};
    return facts;
}
