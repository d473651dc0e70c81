/* Textures on registered memory take host addresses, and read back as they were given. */
#include "buffer.h"

enum {
    WIDTH = 100,
    PITCH = 128, /* words, which is also the alignment that a texture needs */
    HEIGHT = 8
};

/* (dst, texture, width, height), for one thread. A height of 0 stands for one dimension. */
static const char ptx[] =
    ".version 6.3\n"
    ".target sm_53\n"
    ".address_size 64\n"
    ".visible .entry pinshim_fetch_u32(.param .u64 p0, .param .u64 p1, .param .u64 p2,\n"
    "  .param .u64 p3)\n"
    "{\n"
    "  .reg .pred %flat, %p;\n"
    "  .reg .u32 %x, %y, %width, %height, %v<4>;\n"
    "  .reg .u64 %to, %texture;\n"
    "  ld.param.u64 %to, [p0];\n"
    "  ld.param.u64 %texture, [p1];\n"
    "  ld.param.u32 %width, [p2];\n"
    "  ld.param.u32 %height, [p3];\n"
    "  setp.eq.u32 %flat, %height, 0;\n"
    "  mov.u32 %y, 0;\n"
    "ROW:\n"
    "  mov.u32 %x, 0;\n"
    "TEXEL:\n"
    "  @%flat tex.1d.v4.u32.s32 {%v0, %v1, %v2, %v3}, [%texture, {%x}];\n"
    "  @!%flat tex.2d.v4.u32.s32 {%v0, %v1, %v2, %v3}, [%texture, {%x, %y}];\n"
    "  st.u32 [%to], %v0;\n"
    "  add.u64 %to, %to, 4;\n"
    "  add.u32 %x, %x, 1;\n"
    "  setp.lt.u32 %p, %x, %width;\n"
    "  @%p bra TEXEL;\n"
    "  add.u32 %y, %y, 1;\n"
    "  setp.lt.u32 %p, %y, %height;\n"
    "  @%p bra ROW;\n"
    "  ret;\n"
    "}\n";

/* The texels are the words from `first` on, as the host has them now. */
static void expect_texels(uint64_t texture, const uint32_t *first, uint64_t height)
{
    static CUfunction fetch;
    uint32_t seen[HEIGHT][WIDTH];
    uint64_t to = fixture_device_memory(sizeof seen), width = WIDTH;
    CUmodule module;

    if (!fetch) {
        EXPECT_OK(cu.ModuleLoadData(&module, ptx));
        EXPECT_OK(cu.ModuleGetFunction(&fetch, module, "pinshim_fetch_u32"));
    }
    EXPECT_OK(cu.LaunchKernel(fetch, 1, 1, 1, 1, 1, 1, 0, NULL,
                              (void *[]){&to, &texture, &width, &height}, NULL));
    EXPECT_OK(cu.MemcpyDtoH(seen, to, sizeof seen));
    for (size_t y = 0; y < (height ? height : 1); y++)
        EXPECT_BYTES(seen[y], first + y * PITCH, sizeof seen[y]);
}

static void destroy_texture(void *texture)
{
    cu.TexObjectDestroy((uintptr_t)texture);
}

static CUtexObject texture_on(CUdeviceptr address, size_t height)
{
    /* A CUDA_TEXTURE_DESC whose only flag is CU_TRSF_READ_AS_INTEGER. */
    static const uint32_t sampling[26] = {[4] = 1};
    CUDA_RESOURCE_DESC resource = {0}, read = {0};
    CUtexObject texture = 0;

    resource.resType = height ? CU_RESOURCE_TYPE_PITCH2D : CU_RESOURCE_TYPE_LINEAR;
    resource.res.pitch2D.devPtr = address;
    resource.res.pitch2D.format = CU_AD_FORMAT_UNSIGNED_INT32;
    resource.res.pitch2D.numChannels = 1;
    resource.res.pitch2D.width = height ? WIDTH : WIDTH * sizeof(uint32_t);
    resource.res.pitch2D.height = height;
    resource.res.pitch2D.pitchInBytes = height ? PITCH * sizeof(uint32_t) : 0;
    EXPECT_OK(cu.TexObjectCreate(&texture, &resource, sampling, NULL));
    test_defer(destroy_texture, (void *)texture);
    EXPECT_EQ(resource.res.linear.devPtr, address);
    EXPECT_OK(cu.TexObjectGetResourceDesc(&read, texture));
    EXPECT_EQ(read.res.linear.devPtr, address);
    return texture;
}

TEST(texture_takes_a_host_address_and_sees_later_writes)
{
    for (size_t i = 0; i < 4; i++) {
        uint32_t *first = buffer_new(i / 2 ? LARGE : SMALL) + PITCH;
        size_t height = i % 2 ? HEIGHT : 0;
        CUtexObject texture = texture_on(client_address(first), height);

        test_note("form %zu", i);
        expect_texels(texture, first, height);
        first[1] = 77;
        expect_texels(texture, first, height);
    }
}

TEST(textures_keep_both_addresses_apart)
{
    uint32_t *words = buffer_new(SMALL);

    expect_texels(texture_on(client_address(words), 0), words, 0);
    expect_texels(texture_on(fixture_device_pointer(words), 0), words, 0);
}

TEST(rescued_range_serves_its_texture_again)
{
    uint32_t *words = buffer_new(SMALL);
    CUtexObject texture = texture_on(client_address(words), 0);

    buffer_register_again(words, SMALL);
    words[1] = 77;
    expect_texels(texture, words, 0);
}

static void destroy_reference(void *reference)
{
    cu.TexRefDestroy(reference);
}

/* Only the simulator lets a kernel take a reference as an argument. */
TEST(texture_reference_takes_a_host_address)
{
    uint32_t *words = buffer_new(LARGE), *rows = buffer_new(SMALL);
    void *reference = NULL;
    CUdeviceptr address = 0;
    size_t offset = 0;

    sim_require();
    EXPECT_OK(cu.TexRefCreate(&reference));
    test_defer(destroy_reference, reference);
    EXPECT_OK(cu.TexRefSetAddress(&offset, reference, client_address(words + PITCH + 3), KIB));
    EXPECT_EQ(offset, 3 * sizeof *words);
    EXPECT_OK(cu.TexRefGetAddress(&address, reference));
    EXPECT_EQ(address, client_address(words + PITCH));
    expect_texels((uintptr_t)reference, words + PITCH, 0);

    EXPECT_OK(
        cu.TexRefSetAddress2D_v3(reference, NULL, client_address(rows), PITCH * sizeof *rows));
    EXPECT_OK(cu.TexRefGetAddress(&address, reference));
    EXPECT_EQ(address, client_address(rows));
    expect_texels((uintptr_t)reference, rows, HEIGHT);

    CUdeviceptr device = fixture_device_memory(KIB);
    EXPECT_OK(cu.TexRefSetAddress(&offset, reference, device, KIB));
    EXPECT_OK(cu.TexRefGetAddress(&address, reference));
    EXPECT_EQ(address, device);
}
