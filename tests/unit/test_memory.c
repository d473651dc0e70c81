#include "os/memory.h"
#include "os/pages.h"
#include "unit.h"

#include <string.h>
#include <sys/mman.h>

/* Few pages are judged by probing them, and many by reading the mappings. */
static const size_t page_counts[] = {3, 40};

static uintptr_t touched_pages(size_t size)
{
    uintptr_t start = pages_map(size, PROT_READ | PROT_WRITE);

    ck_assert(start);
    memset((void *)start, 0x5a, size);
    return start;
}

START_TEST(one_odd_page_in_the_middle_decides)
{
    size_t size = page_counts[_i] * page_size();
    uintptr_t start = touched_pages(size);
    void *middle = (void *)(start + page_size());

    struct memory memory = memory_inspect(start + 1, start + size - 1, NULL, NULL);
    ck_assert(memory.kind == MEMORY_PRIVATE && memory.writable);
    ck_assert_uint_eq(*(uint32_t *)middle, 0x5a5a5a5a);
    mprotect(middle, page_size(), PROT_READ);
    ck_assert(!memory_inspect(start, start + size, NULL, NULL).writable);

    ck_assert(mmap(middle, page_size(), PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == middle);
    ck_assert_int_eq(memory_inspect(start, start + size, NULL, NULL).kind, MEMORY_SHARED);
    mprotect(middle, page_size(), PROT_READ);
    ck_assert(!memory_inspect(start, start + size, NULL, NULL).writable);
    mprotect(middle, page_size(), PROT_NONE);
    ck_assert_int_eq(memory_inspect(start, start + size, NULL, NULL).kind, MEMORY_INACCESSIBLE);
    munmap(middle, page_size());
    ck_assert_int_eq(memory_inspect(start, start + size, NULL, NULL).kind, MEMORY_INACCESSIBLE);
    ck_assert(memory_inspect(start, start + page_size(), NULL, NULL).writable);
}
END_TEST

void add_memory_tests(TCase *tests)
{
    tcase_add_loop_test(tests, one_odd_page_in_the_middle_decides, 0, COUNT_OF(page_counts));
}
