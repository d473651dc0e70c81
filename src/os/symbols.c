#include "os/symbols.h"

#include "os/lock.h"

#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>

struct object {
    uintptr_t base;
    const char *strings, *soname, *file;
    const Elf64_Sym *symbols;
    const uint32_t *gnu_hash, *sysv_hash;
    const Elf64_Rela *relocations[2];
    size_t relocation_bytes[2];
};

struct search {
    const char *name, *library;
    const void *address;
    uintptr_t found;
    bool indirect, past_self, past_libc, preloaded, ambiguous;
    int rank;
};

static bool holds(const struct dl_phdr_info *info, const void *address)
{
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &info->dlpi_phdr[i];
        if (header->p_type == PT_LOAD &&
            (uintptr_t)address - info->dlpi_addr - header->p_vaddr < header->p_memsz)
            return true;
    }
    return false;
}

static void read_entry(struct object *object, const Elf64_Dyn *entry, size_t *soname)
{
    /* The loader relocates these entries in place, except in a read-only section (the vDSO). */
    uintptr_t value = entry->d_un.d_val;
    const void *pointer = (const void *)(value < object->base ? value + object->base : value);

    switch (entry->d_tag) {
    case DT_STRTAB:
        object->strings = pointer;
        break;
    case DT_SYMTAB:
        object->symbols = pointer;
        break;
    case DT_GNU_HASH:
        object->gnu_hash = pointer;
        break;
    case DT_HASH:
        object->sysv_hash = pointer;
        break;
    case DT_SONAME:
        *soname = value;
        break;
    case DT_RELA:
    case DT_JMPREL:
        object->relocations[entry->d_tag == DT_JMPREL] = pointer;
        break;
    case DT_RELASZ:
    case DT_PLTRELSZ:
        object->relocation_bytes[entry->d_tag == DT_PLTRELSZ] = value;
        break;
    default:
        break;
    }
}

static bool object_read(const struct dl_phdr_info *info, struct object *object)
{
    const char *slash = strrchr(info->dlpi_name, '/');
    size_t soname = 0;

    *object = (struct object){.base = info->dlpi_addr, .file = slash ? slash + 1 : info->dlpi_name};
    for (int i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const Elf64_Dyn *entry = (const Elf64_Dyn *)(object->base + info->dlpi_phdr[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            read_entry(object, entry, &soname);
    }
    if (!object->strings || !object->symbols)
        return false;
    object->soname = object->strings + soname;
    return true;
}

static bool object_named(const struct object *object, const char *prefix)
{
    size_t length = strlen(prefix);

    return !strncmp(object->soname, prefix, length) || !strncmp(object->file, prefix, length);
}

static bool defines(const struct object *object, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &object->symbols[index];

    return symbol->st_shndx != SHN_UNDEF && !strcmp(object->strings + symbol->st_name, name);
}

static uint32_t find_gnu(const struct object *object, const char *name)
{
    const uint32_t *header = object->gnu_hash;
    const uint32_t *buckets = header + 4 + 2 * (size_t)header[2];
    const uint32_t *chain = buckets + header[0];
    uint32_t hash = 5381;

    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    for (uint32_t index = header[0] ? buckets[hash % header[0]] : 0; index; index++) {
        uint32_t link = chain[index - header[1]];
        if ((link | 1) == (hash | 1) && defines(object, index, name))
            return index;
        if (link & 1)
            break;
    }
    return 0;
}

/* Objects with only the old hash table are rare and small enough to search in full. */
static uint32_t find_sysv(const struct object *object, const char *name)
{
    for (uint32_t index = 1; object->sysv_hash && index < object->sysv_hash[1]; index++)
        if (defines(object, index, name))
            return index;
    return 0;
}

static bool object_find(const struct object *object, struct search *search)
{
    uint32_t index = (object->gnu_hash ? find_gnu : find_sysv)(object, search->name);

    if (index && !search->found) {
        search->found = object->base + object->symbols[index].st_value;
        search->indirect = ELF64_ST_TYPE(object->symbols[index].st_info) == STT_GNU_IFUNC;
    }
    return index != 0;
}

static void *result_of(const struct search *search)
{
    if (search->indirect)
        return ((void *(*)(unsigned long, void *))search->found)(getauxval(AT_HWCAP), NULL);
    return (void *)search->found;
}

/* A child would inherit the loader's lock from a walk, so a fork waits until there is none. */
NOT_INHERITED static unsigned walks;

static void count_walk(int change)
{
    /* The thread that is forking has nothing to wait for. */
    if (lock_is_mine(LOCK_SYMBOLS))
        return;

    HOLD(LOCK_SYMBOLS);
    if (!(walks += (unsigned)change))
        lock_notify(LOCK_SYMBOLS);
}

void symbols_walk_begins(void)
{
    count_walk(1);
}

void symbols_walk_ends(void)
{
    count_walk(-1);
}

static int walk(int (*visit)(struct dl_phdr_info *, size_t, void *), struct search *search)
{
    symbols_walk_begins();
    int result = dl_iterate_phdr(visit, search);
    symbols_walk_ends();
    return result;
}

void symbols_fork(enum fork_step step)
{
    if (step == FORK_PARENT)
        lock_drop(LOCK_SYMBOLS);
    if (step != FORK_PREPARE)
        return;
    lock_take(LOCK_SYMBOLS);
    while (walks)
        lock_wait(LOCK_SYMBOLS);
}

static int visit_library(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;
    struct object object;

    (void)size;
    return object_read(info, &object) && object_named(&object, search->library) &&
           object_find(&object, search);
}

void *symbols_in_library(const char *library, const char *name)
{
    struct search search = {.name = name, .library = library};

    walk(visit_library, &search);
    return result_of(&search);
}

static int visit_beside(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;
    struct object object;

    (void)size;
    return holds(info, search->address) && object_read(info, &object) &&
           object_find(&object, search);
}

void *symbols_beside(const void *address, const char *name)
{
    struct search search = {.name = name, .address = address};

    walk(visit_beside, &search);
    return result_of(&search);
}

static int visit_next(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;
    struct object object;
    bool first = !search->found;

    (void)size;
    if (!search->past_self) {
        search->past_self = holds(info, (const void *)visit_next);
        return 0;
    }
    if (!object_read(info, &object))
        return 0;
    search->past_libc |= object_named(&object, "libc.so");
    if (object_find(&object, search)) {
        search->preloaded |= first && !search->past_libc;
        search->ambiguous = !first;
    }
    return search->ambiguous;
}

struct next_symbol symbols_next(const char *name)
{
    struct search search = {.name = name};

    walk(visit_next, &search);
    return (struct next_symbol){result_of(&search), search.preloaded, search.ambiguous};
}

static int visit_rank(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;

    (void)size;
    search->rank++;
    return holds(info, search->address);
}

int symbols_rank(const void *address)
{
    struct search search = {.address = address, .rank = -1};

    return walk(visit_rank, &search) ? search.rank : -1;
}

static int visit_file(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;

    (void)size;
    search->library = basename(info->dlpi_name);
    return holds(info, search->address);
}

const char *symbols_file(const void *address)
{
    struct search search = {.address = address};

    return walk(visit_file, &search) ? search.library : "";
}

static int visit_import(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;
    struct object object;

    (void)size;
    if (!holds(info, search->address) || !object_read(info, &object))
        return 0;
    for (int table = 0; table < 2 && !search->found; table++) {
        const Elf64_Rela *entries = object.relocations[table];
        size_t count = entries ? object.relocation_bytes[table] / sizeof *entries : 0;
        for (size_t i = 0; i < count; i++) {
            const Elf64_Sym *symbol = &object.symbols[ELF64_R_SYM(entries[i].r_info)];
            if (!symbol->st_name || strcmp(object.strings + symbol->st_name, search->name) != 0)
                continue;
            const void *target = *(void **)(object.base + entries[i].r_offset);
            /* A lazy slot points back into its own object until the first call. */
            if (!holds(info, target))
                search->found = (uintptr_t)target;
        }
    }
    return 1;
}

void *symbols_import(const void *address, const char *name)
{
    struct search search = {.name = name, .address = address};

    walk(visit_import, &search);
    return (void *)search.found;
}
