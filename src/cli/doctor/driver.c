/* The probes of the device, and of what happens to a registration. */
#include <string.h>
#include <sys/mman.h>

#include "cli/doctor/doctor.h"
#include "cli/doctor/facts.h"
#include "cli/driver_origin.h"
#include "cli/round_trip.h"

static struct kernels kernels;

static void tell_attributes(void)
{
    static const struct {
        const char *name;
        int number;
    } attributes[] = {
        {"attributes.integrated", CU_DEVICE_ATTRIBUTE_INTEGRATED},
        {"attributes.can_map_host_memory", CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY},
        {"attributes.unified_addressing", CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING},
        {"attributes.pageable_memory_access", CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS},
        {"attributes.can_use_host_pointer",
         CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM},
        {"attributes.host_register_supported", CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED},
        {"attributes.read_only_register_supported",
         CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED},
    };

    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        int value = client_attribute(attributes[i].number);
        if (value >= 0)
            fact_tell(attributes[i].name, "%d", value);
    }
}

void probe_device(const char *unused)
{
    char name[128];
    int version = 0;

    (void)unused;
    fact_tell_whether("driver.found", client_load());
    if (!client_load())
        give_up("%s", client_load_error());
    fact_tell("driver.origin", "%s", driver_origin());
    if (strcmp(driver_origin(), "real") != 0)
        fact_tell("driver.modelled_board", "%s", driver_modelled_board());
    if (cu.DriverGetVersion(&version) == CUDA_SUCCESS)
        fact_tell("driver.cuda", "%d.%d", version / 1000, version % 1000 / 10);

    CUresult result = client_start(NULL);
    fact_tell("driver.start_result", "%d", result);
    require_success(result, "starting the GPU");
    REQUIRE_CU(DeviceGetName, name, sizeof name, 0);
    fact_tell("driver.device", "%s", name);
    fact_tell("driver.compute_capability", "%d.%d",
              client_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
              client_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    tell_attributes();
}

/* Tells the driver's code, and checks with a kernel that a success is one. Unmaps the buffer. */
static bool try_range(const char *name, struct buffer buffer)
{
    CUresult result = cu.MemHostRegister(buffer.words, buffer.size, CU_MEMHOSTREGISTER_DEVICEMAP);

    if (result == CUDA_SUCCESS) {
        round_trip_in_place(&kernels, NULL, &buffer, 1);
        REQUIRE_CU(MemHostUnregister, buffer.words);
    }
    fact_tell(name, "%d", result);
    buffer_unmap(&buffer);
    return result == CUDA_SUCCESS;
}

static struct buffer plain_buffer(size_t size)
{
    return require_buffer(size, BUFFER_WHOLE_PAGES, 0);
}

/* Size and the number of VMAs vary one at a time, which shows which of them a limit is about. */
static bool try_ranges(void)
{
    bool registers = try_range("registration.small", plain_buffer(SMALL_RANGE));

    /* Unlike huge-page advice, this splits a VMA on every kernel. */
    struct buffer split = plain_buffer(SMALL_RANGE);
    if (madvise(split.pages + SMALL_RANGE / 2, SMALL_RANGE / 2, MADV_RANDOM) == 0)
        try_range("registration.small_in_two_vmas", split);

    try_range("registration.under_4_mib", plain_buffer(4 * MIB - 64 * KIB));
    try_range("registration.exactly_4_mib", plain_buffer(4 * MIB));
    try_range("registration.large", plain_buffer(LARGE_RANGE));
    try_range("registration.numpy", require_buffer(LARGE_RANGE, BUFFER_LIKE_NUMPY, 0));

    struct buffer merged = require_buffer(LARGE_RANGE, BUFFER_LIKE_NUMPY, 0);
    madvise(merged.pages, merged.pages_size, MADV_HUGEPAGE);
    try_range("registration.numpy_in_one_vma", merged);
    return registers;
}

/* Registers the two halves of `size` bytes one after the other, and compares their addresses. */
static void try_neighbours(const char *name, size_t size, bool tell_addresses)
{
    struct buffer buffer = plain_buffer(size);
    char *second = buffer.pages + size / 2;

    REQUIRE_CU(MemHostRegister, buffer.pages, size / 2, CU_MEMHOSTREGISTER_DEVICEMAP);

    CUdeviceptr device = require_device_pointer(buffer.pages);
    CUresult result = cu.MemHostRegister(second, size / 2, CU_MEMHOSTREGISTER_DEVICEMAP);
    fact_tell(name, "%d", result);
    if (tell_addresses)
        fact_tell_whether("registration.same_address", device == client_address(buffer.pages));
    if (tell_addresses && result == CUDA_SUCCESS)
        fact_tell_whether("registration.neighbours_adjacent_on_device",
                          require_device_pointer(second) == device + size / 2);
    if (result == CUDA_SUCCESS)
        REQUIRE_CU(MemHostUnregister, second);
    REQUIRE_CU(MemHostUnregister, buffer.pages);
    buffer_unmap(&buffer);
}

void probe_registration(const char *unused)
{
    (void)unused;
    require_gpu(&kernels);
    if (try_ranges()) {
        try_neighbours("registration.neighbour", SMALL_RANGE, true);
        try_neighbours("registration.neighbour_on_same_page", KIB, false);
    }
}
