/* Stream memory operations, on words at both ends of a range and in its middle. */
#include <string.h>

#include "families.h"
#include "shapes.h"

static CUresult wait_for_earlier_store(size_t offset)
{
    const uint64_t value = 0x1122334455667788;

    memcpy(range.host + offset, &value, sizeof value);
    return cu.StreamWaitValue64(stream, range.address + offset, value, CU_STREAM_WAIT_VALUE_EQ);
}

static CUresult wait_for_later_store(size_t offset)
{
    uint32_t *word = (uint32_t *)(void *)(range.host + offset);

    *word = 1;
    CUresult result =
        cu.StreamWaitValue32(stream, range.address + offset, 2, CU_STREAM_WAIT_VALUE_EQ);
    answer_code("Wait32 holds the stream", cu.StreamQuery(stream));
    __atomic_store_n(word, 2, __ATOMIC_SEQ_CST);
    return result;
}

static void all_memops(void)
{
    size_t lead = range_lead();
    CUdeviceptr first = range.address + lead;
    CUdeviceptr middle = first + range_words() / 2 * 8;
    CUdeviceptr last = first + (range_words() - 1) * 8;
    CUstreamBatchMemOpParams batch[] = {
        memop(CU_STREAM_MEM_OP_WRITE_VALUE_32, first, 11),
        memop(CU_STREAM_MEM_OP_WAIT_VALUE_32, first, 11),
        memop(CU_STREAM_MEM_OP_WRITE_VALUE_64, last, 12),
        memop(CU_STREAM_MEM_OP_WAIT_VALUE_64, last, 12),
        memop(CU_STREAM_MEM_OP_WRITE_VALUE_32, gpu, 13),
    };

    QUEUED("Write32", cu.StreamWriteValue32(stream, first, 0x01020304, 0));
    QUEUED("Write64", cu.StreamWriteValue64(stream, last, 0x0102030405060708, 0));
    SETTLED("per-thread Write32", cu_per_thread.StreamWriteValue32(NULL, middle, 5, 0));
    QUEUED("Wait64", wait_for_earlier_store(lead));
    QUEUED("Wait32", wait_for_later_store(lead));
    QUEUED("batch", cu.StreamBatchMemOp(stream, COUNT(batch), batch, 0));
    answer("batch keeps its addresses", "%s", locate(batch[2].writeValue.address));
    answer_code("Write32 misaligned", cu.StreamWriteValue32(stream, first + 2, 1, 0));
    answer_code("Write64 misaligned", cu.StreamWriteValue64(stream, first + 4, 1, 0));
    answer_code("Write32 outside", cu.StreamWriteValue32(stream, last + 16, 1, 0));
    answer_code("Write32, unknown flag", cu.StreamWriteValue32(stream, first, 1, 0x100));
    batch[COUNT(batch) - 1].writeValue.address = 0;
    QUEUED("batch that ends in null", cu.StreamBatchMemOp(stream, COUNT(batch), batch, 0));
}

void memop_calls(void)
{
    for_each_subject(all_memops);
}
