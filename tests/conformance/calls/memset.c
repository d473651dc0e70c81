/* Memsets of every element size, in one and two dimensions. */
#include "families.h"
#include "shapes.h"

static void set_lines(void)
{
    CUdeviceptr aligned = range.address + range_lead();
    size_t words = range_words();

    BLOCKING("D8", cu.MemsetD8(range.address, 0x81, range.size));
    BLOCKING("D16", cu.MemsetD16(aligned + 2, 0x8102, 4 * words - 1));
    BLOCKING("D32", cu.MemsetD32(aligned + 4, 0x81020304, 2 * words - 1));
    QUEUED("D8Async", cu.MemsetD8Async(range.address + 1, 0x82, range.size - 2, stream));
    QUEUED("D16Async", cu.MemsetD16Async(aligned, 0x8203, 4 * words, stream));
    QUEUED("D32Async", cu.MemsetD32Async(aligned, 0x82030405, 2 * words, stream));
    SETTLED("per-thread D8", cu_per_thread.MemsetD8(range.address, 0, range.size));
    SETTLED("D8 too long", cu.MemsetD8(range.address, 1, range.size + 1));
    SETTLED("D32 misaligned", cu.MemsetD32(aligned + 2, 1, words));
    answer_code("D16 misaligned", cu.MemsetD16(aligned + 1, 1, words));
    answer_code("D32 too long", cu.MemsetD32(aligned, 1, 2 * words + 2));
    answer_code("no elements", cu.MemsetD32(aligned, 1, 0));
}

static void set_rows(void)
{
    CUdeviceptr aligned = range.address + range_lead();
    size_t odd = odd_pitch();
    size_t pitch = odd + 1;
    size_t rows = range.size / pitch - 1;
    CUdeviceptr flush = range.address + range.size - ((rows - 1) * odd + odd - 2);

    BLOCKING("D2D8 to the last byte", cu.MemsetD2D8(flush, odd, 0x83, odd - 2, rows));
    BLOCKING("D2D16", cu.MemsetD2D16(aligned + 2, pitch, 0x8304, pitch / 2 - 1, rows));
    BLOCKING("D2D32", cu.MemsetD2D32(aligned + 4, pitch, 0x83040506, pitch / 4 - 1, rows));
    QUEUED("D2D8Async", cu.MemsetD2D8Async(range.address, odd, 0x84, 1, rows, stream));
    QUEUED("D2D16Async", cu.MemsetD2D16Async(aligned, pitch, 0x8405, pitch / 2, rows, stream));
    QUEUED("D2D32Async", cu.MemsetD2D32Async(aligned, pitch, 0x84050607, 3, rows, stream));
    SETTLED("D2D8 one row, no pitch", cu.MemsetD2D8(range.address, 0, 0x85, range.size, 1));
    SETTLED("D2D8 past the last byte", cu.MemsetD2D8(flush + 1, odd, 1, odd - 2, rows));
    SETTLED("D2D8 pitch under the width", cu.MemsetD2D8(range.address, odd - 1, 1, odd, rows));
    SETTLED("D2D32 odd pitch", cu.MemsetD2D32(aligned, odd, 1, 2, rows));
    answer_code("no rows", cu.MemsetD2D8(range.address, odd, 1, 2, 0));
}

static void all_memsets(void)
{
    set_lines();
    set_rows();
}

void memset_calls(void)
{
    for_each_subject(all_memsets);
}
