#include "cli/kernels.h"

enum {
    GRID_BLOCKS = 128,
    BLOCK_THREADS = 256,
};

/* clang-format off */

#define OPEN(name, parameters) \
    ".visible .entry pinshim_" name "(" parameters ")\n" \
    "{\n" \
    "  .reg .pred %p;\n" \
    "  .reg .u32 %x, %y, %z;\n" \
    "  .reg .u64 %a<5>, %i, %threads, %offset, %at, %start, %now;\n" \
    "  mov.u32 %x, %ctaid.x;\n" \
    "  mov.u32 %y, %ntid.x;\n" \
    "  mov.u32 %z, %tid.x;\n" \
    "  cvt.u64.u32 %i, %z;\n" \
    "  mad.wide.u32 %i, %x, %y, %i;\n" \
    "  mov.u32 %x, %nctaid.x;\n" \
    "  mul.wide.u32 %threads, %x, %y;\n"

/* Opens a kernel, and loads its parameters into %a0, %a1 and so on. */
#define ENTRY(name, more_parameters) \
    OPEN(name, ".param .u64 p0, .param .u64 p1, .param .u64 p2, .param .u64 p3" more_parameters) \
    "  ld.param.u64 %a0, [p0];\n" \
    "  ld.param.u64 %a1, [p1];\n" \
    "  ld.param.u64 %a2, [p2];\n" \
    "  ld.param.u64 %a3, [p3];\n"
#define ENTRY_4(name) ENTRY(name, "")
#define ENTRY_5(name) ENTRY(name, ", .param .u64 p4") "  ld.param.u64 %a4, [p4];\n"
#define END "DONE:\n  ret;\n}\n"

/* Runs the body for each %i below count, with %offset = %i * stride. */
#define FOR_EACH(count, stride, body) \
    "NEXT:\n" \
    "  setp.ge.u64 %p, %i, " count ";\n" \
    "  @%p bra DONE;\n" \
    "  mul.lo.u64 %offset, %i, " stride ";\n" \
    body \
    "  add.u64 %i, %i, %threads;\n" \
    "  bra NEXT;\n"
#define LOAD(type, value, base) \
    "  add.u64 %at, " base ", %offset;\n" \
    "  ld." type " " value ", [%at];\n"
#define STORE(type, base, value) \
    "  add.u64 %at, " base ", %offset;\n" \
    "  st." type " [%at], " value ";\n"
#define FILL \
    FOR_EACH("%a1", "4", \
        "  mad.lo.u64 %a4, %i, %a3, %a2;\n" \
        "  cvt.u32.u64 %x, %a4;\n" \
        STORE("u32", "%a0", "%x"))

#define FIRST_THREAD_ONLY \
    "  setp.ne.u64 %p, %i, 0;\n" \
    "  @%p bra DONE;\n"
#define START_CLOCK "  mov.u64 %start, %globaltimer;\n"
#define REPEAT_FOR(nanoseconds, label) \
    "  mov.u64 %now, %globaltimer;\n" \
    "  sub.u64 %now, %now, %start;\n" \
    "  setp.lt.u64 %p, %now, " nanoseconds ";\n" \
    "  @%p bra " label ";\n"
#define OBSERVE(value, address) \
    "  ld.volatile.u32 " value ", [" address "];\n" \
    "  membar.sys;\n"
#define PUBLISH(address, value) \
    "  st.volatile.u32 [" address "], " value ";\n" \
    "  membar.sys;\n"

const char kernels_ptx[] =
    ".version 6.3\n"
    ".target sm_53\n"
    ".address_size 64\n"

    ENTRY_4("fill_u32")
    FILL
    END

    ENTRY("fill_u32_wide", ", .param .u64 p4, .param .u64 p5, .param .u64 p6,\n"
                           "  .param .u64 p7, .param .u64 p8, .param .u64 p9")
    FILL
    END

    ENTRY_4("add_u32")
    "  cvt.u32.u64 %y, %a3;\n"
    FOR_EACH("%a2", "4",
        LOAD("u32", "%x", "%a1")
        "  add.u32 %x, %x, %y;\n"
        STORE("u32", "%a0", "%x"))
    END

    ENTRY_4("sum_u32")
    FOR_EACH("%a3", "4",
        LOAD("u32", "%x", "%a1")
        LOAD("u32", "%y", "%a2")
        "  add.u32 %x, %x, %y;\n"
        STORE("u32", "%a0", "%x"))
    END

    ENTRY_5("add_u8")
    "  cvt.u32.u64 %y, %a4;\n"
    FOR_EACH("%a2", "%a3",
        LOAD("u8", "%x", "%a1")
        "  add.u32 %x, %x, %y;\n"
        STORE("u8", "%a0", "%x"))
    END

    OPEN("add_span", ".param .u8 a, .param .align 8 .b8 span[16], .param .u16 b, .param .u32 c")
    "  ld.param.u8 %x, [a];\n"
    "  ld.param.u16 %y, [b];\n"
    "  ld.param.u32 %z, [c];\n"
    "  add.u32 %y, %y, %x;\n"
    "  add.u32 %y, %y, %z;\n"
    "  ld.param.u64 %a0, [span];\n"
    "  ld.param.u64 %a1, [span+8];\n"
    "  max.u64 %a1, %a1, %a0;\n"
    "  sub.u64 %a1, %a1, %a0;\n"
    "  shr.u64 %a1, %a1, 2;\n"
    FOR_EACH("%a1", "4",
        LOAD("u32", "%x", "%a0")
        "  add.u32 %x, %x, %y;\n"
        STORE("u32", "%a0", "%x"))
    END

    ENTRY_5("wait_u32")
    FIRST_THREAD_ONLY
    "  cvt.u32.u64 %y, %a1;\n"
    "  cvt.u32.u64 %z, %a3;\n"
    START_CLOCK
    "POLL:\n"
    OBSERVE("%x", "%a0")
    "  setp.eq.u32 %p, %x, %y;\n"
    "  @%p bra REPLY;\n"
    REPEAT_FOR("%a4", "POLL")
    "  mov.u32 %z, 0xDEADDEAD;\n"
    "REPLY:\n"
    PUBLISH("%a2", "%z")
    END

    ENTRY_4("count_u32")
    FIRST_THREAD_ONLY
    "NEXT:\n"
    "  setp.gt.u64 %p, %a1, %a2;\n"
    "  @%p bra DONE;\n"
    "  cvt.u32.u64 %x, %a1;\n"
    PUBLISH("%a0", "%x")
    START_CLOCK
    "PAUSE:\n"
    REPEAT_FOR("%a3", "PAUSE")
    "  add.u64 %a1, %a1, 1;\n"
    "  bra NEXT;\n"
    END

    ENTRY_4("watch_u32")
    FIRST_THREAD_ONLY
    "  mov.u32 %y, 0;\n"
    "  mov.u32 %z, 0;\n"
    START_CLOCK
    "POLL:\n"
    OBSERVE("%x", "%a0")
    "  setp.lt.u32 %p, %x, %y;\n"
    "  @%p add.u32 %z, %z, 1;\n"
    "  mov.u32 %y, %x;\n"
    "  cvt.u32.u64 %x, %a1;\n"
    "  setp.eq.u32 %p, %y, %x;\n"
    "  @%p bra REPLY;\n"
    REPEAT_FOR("%a3", "POLL")
    "REPLY:\n"
    PUBLISH("%a2", "%z")
    END;

/* clang-format on */

CUresult kernels_load(struct kernels *kernels)
{
    const struct {
        const char *name;
        CUfunction *function;
    } entries[] = {
        {"pinshim_fill_u32", &kernels->fill_u32},
        {"pinshim_add_u32", &kernels->add_u32},
        {"pinshim_sum_u32", &kernels->sum_u32},
        {"pinshim_add_u8", &kernels->add_u8},
        {"pinshim_wait_u32", &kernels->wait_u32},
        {"pinshim_count_u32", &kernels->count_u32},
        {"pinshim_watch_u32", &kernels->watch_u32},
        {"pinshim_add_span", &kernels->add_span},
        {"pinshim_fill_u32_wide", &kernels->fill_u32_wide},
    };
    CUresult result = cu.ModuleLoadData(&kernels->module, kernels_ptx);

    for (size_t i = 0; result == CUDA_SUCCESS && i < sizeof entries / sizeof entries[0]; i++)
        result = cu.ModuleGetFunction(entries[i].function, kernels->module, entries[i].name);
    return result;
}

void **kernel_parameters(struct kernel_arguments *arguments)
{
    for (size_t i = 0; i < KERNEL_MAX_ARGUMENTS; i++)
        arguments->pointers[i] = &arguments->values[i];
    return arguments->pointers;
}

CUresult kernel_launch_with(const struct client_calls *calls, CUfunction kernel, CUstream stream,
                            struct kernel_arguments *arguments)
{
    return calls->LaunchKernel(kernel, GRID_BLOCKS, 1, 1, BLOCK_THREADS, 1, 1, 0, stream,
                               kernel_parameters(arguments), NULL);
}

CUresult kernel_add_span(const struct kernels *kernels, CUstream stream, CUdeviceptr begin,
                         CUdeviceptr end, uint32_t value)
{
    CUdeviceptr span[] = {begin, end};
    uint8_t low = (uint8_t)value;
    uint16_t middle = value & 0xff00;
    uint32_t high = value - low - middle;

    return cu.LaunchKernel(kernels->add_span, GRID_BLOCKS, 1, 1, BLOCK_THREADS, 1, 1, 0, stream,
                           (void *[]){&low, span, &middle, &high}, NULL);
}
