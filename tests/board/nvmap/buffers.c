#include "buffers.h"

#include <sys/mman.h>

#include "board/common/nvmap.h"

int buffer_open(void)
{
    int buffer = nvmap_create(BUFFER_SIZE);
    EXPECT_GE(buffer, 0);
    return buffer;
}

uint8_t *buffer_map(int buffer, enum nvmap_model_mode mode, void *address)
{
    EXPECT_OK(ioctl(buffer, NVMAP_MODEL_SET_MODE, (unsigned long)mode));
    void *pages = mmap(address, BUFFER_SIZE, PROT_READ | PROT_WRITE,
                       MAP_SHARED | (address ? MAP_FIXED : 0), buffer, 0);
    EXPECT(pages != MAP_FAILED);
    return pages;
}
