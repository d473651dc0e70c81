/* pinshim-demo: an ordinary CUDA program that knows nothing of the shim. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/round_trip.h"

int main(void)
{
    struct kernels kernels;
    char name[128];

    require_gpu(&kernels);
    REQUIRE_CU(DeviceGetName, name, sizeof name, 0);
    printf("device: %s\n", name);

    struct buffer buffer = require_buffer(8 * MIB, BUFFER_LIKE_NUMPY, 0);
    printf("registering 8 MiB of ordinary memory\n");
    REQUIRE_CU(MemHostRegister, buffer.words, buffer.size, CU_MEMHOSTREGISTER_DEVICEMAP);

    printf("the CPU fills it, and a kernel adds 1 to each word in place\n");
    round_trip_in_place(&kernels, NULL, &buffer, 41);

    REQUIRE_CU(MemHostUnregister, buffer.words);
    require_pattern(&buffer, 42, "after unregistering");
    printf("passed: all %zu words are right\n", buffer_count(&buffer));
    buffer_unmap(&buffer);
    return EXIT_SUCCESS;
}
