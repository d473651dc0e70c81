#include "board/common/redirect.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "board/common/util.h"
#include "board/common/vma.h"

/* A sanitizer forbids writing what was read-only, and reading the slots in its own tables. */
#define UNCHECKED __attribute__((no_sanitize_address, no_sanitize_thread))

struct change {
    uintptr_t from, to;
};

UNCHECKED static bool overwrite(uintptr_t address, uintptr_t value)
{
    void *page = (void *)round_down(address, page_size());
    struct vma vma;

    if (!vma_find(address, &vma))
        return false;
    int protection = PROT_READ | (vma.flags & VMA_EXECUTE ? PROT_EXEC : 0);
    bool sealed = !(vma.flags & VMA_WRITE);
    if (sealed && mprotect(page, page_size(), protection | PROT_WRITE) != 0)
        return false;
    atomic_store((_Atomic uintptr_t *)address, value);
    if (sealed)
        mprotect(page, page_size(), protection);
    return true;
}

static uintptr_t dynamic_value(const ElfW(Dyn) * entry, ElfW(Sxword) tag)
{
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_un.d_val;
}

UNCHECKED static void rebind_table(uintptr_t base, uintptr_t table, size_t size,
                                   const struct change *change)
{
    /* The loader has made the address absolute, unless the dynamic section is read-only. */
    const ElfW(Rela) *entries = (const void *)(table < base ? base + table : table);

    for (size_t i = 0; table && i < size / sizeof *entries; i++) {
        uintptr_t slot = base + entries[i].r_offset;
        if (ELF64_R_SYM(entries[i].r_info) && slot % sizeof slot == 0 &&
            atomic_load((_Atomic uintptr_t *)slot) == change->from)
            overwrite(slot, change->to);
    }
}

static int rebind_object(struct dl_phdr_info *object, size_t size, void *change)
{
    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *dynamic = (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        rebind_table(object->dlpi_addr, dynamic_value(dynamic, DT_JMPREL),
                     dynamic_value(dynamic, DT_PLTRELSZ), change);
        rebind_table(object->dlpi_addr, dynamic_value(dynamic, DT_RELA),
                     dynamic_value(dynamic, DT_RELASZ), change);
    }
    return 0;
}

/* The entry of a symbol table that defines this address, or NULL. */
static const ElfW(Sym) * definition_at(void *address)
{
    const ElfW(Sym) *symbol = NULL;
    Dl_info info;

    return dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) && info.dli_saddr == address &&
                   symbol->st_shndx != SHN_UNDEF
               ? symbol
               : NULL;
}

void redirect(const char *name, void *replacement, void **next)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    Dl_info self;

    if (function == replacement || !dladdr(replacement, &self))
        return;
    /* A program that is no PIE stands in for a function whose address it takes. */
    if (!definition_at(function))
        function = dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), name);
    (void)dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (next)
        *next = function;

    /* The symbol, under each of its names, serves what is bound later. */
    struct change change = {(uintptr_t)function, (uintptr_t)replacement};
    for (const ElfW(Sym) * symbol; (symbol = definition_at(function));)
        if (!overwrite((uintptr_t)&symbol->st_value, symbol->st_value + change.to - change.from))
            break;
    dl_iterate_phdr(rebind_object, &change);
}
