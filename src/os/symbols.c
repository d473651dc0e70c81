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

static uint32_t index_of(const struct object *object, const char *name)
{
    return (object->gnu_hash ? find_gnu : find_sysv)(object, name);
}

#define QUOTE(name) #name
#define NAME_OF(macro) QUOTE(macro)

static bool object_find(const struct object *object, struct search *search)
{
    uint32_t index = index_of(object, search->name);

    if (index && index_of(object, NAME_OF(SYMBOLS_OF_A_PROXY)))
        return false;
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

static int walk(int (*visit)(struct dl_phdr_info *, size_t, void *), void *search)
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

static int visit_name(struct dl_phdr_info *info, size_t size, void *library)
{
    struct object object;

    (void)size;
    return object_read(info, &object) && object_named(&object, library);
}

bool symbols_has_library(const char *library)
{
    return walk(visit_name, (void *)library);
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

/* Another thread may be binding it, and one in a packed structure is not aligned. */
UNCHECKED static const void *slot_value(uintptr_t slot)
{
    return slot % sizeof(void *) ? NULL : *(void *const volatile *)slot;
}

static bool any_import(const struct dl_phdr_info *info, import_test_fn *wanted, void *data)
{
    struct object object;

    if (!object_read(info, &object))
        return false;
    for (int table = 0; table < 2; table++) {
        const Elf64_Rela *entries = object.relocations[table];
        size_t count = entries ? object.relocation_bytes[table] / sizeof *entries : 0;
        for (size_t i = 0; i < count; i++) {
            const Elf64_Sym *symbol = &object.symbols[ELF64_R_SYM(entries[i].r_info)];
            if (!symbol->st_name)
                continue;
            struct import import = {info->dlpi_name, object.strings + symbol->st_name,
                                    slot_value(object.base + entries[i].r_offset), info};
            /* A lazy slot points back into its own object until the first call. */
            if (import.target && !holds(info, import.target) && wanted(&import, data))
                return true;
        }
    }
    return false;
}

static bool is_the_import(const struct import *import, void *data)
{
    struct search *search = data;

    if (!strcmp(import->name, search->name))
        search->found = (uintptr_t)import->target;
    return search->found != 0;
}

static int visit_import(struct dl_phdr_info *info, size_t size, void *data)
{
    const struct search *search = data;

    (void)size;
    if (!holds(info, search->address))
        return 0;
    any_import(info, is_the_import, data);
    return 1;
}

void *symbols_import(const void *address, const char *name)
{
    struct search search = {.name = name, .address = address};

    walk(visit_import, &search);
    return (void *)search.found;
}

struct import_search {
    import_test_fn *wanted;
    void *data;
};

static int visit_importer(struct dl_phdr_info *info, size_t size, void *data)
{
    const struct import_search *search = data;

    (void)size;
    return any_import(info, search->wanted, search->data);
}

bool symbols_any_import(import_test_fn *wanted, void *data)
{
    return walk(visit_importer, &(struct import_search){wanted, data});
}

bool symbols_importer_has_text(const struct import *import, const char *text)
{
    const struct dl_phdr_info *info = import->importer;

    for (int i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &info->dlpi_phdr[i];
        if (header->p_type == PT_LOAD && (header->p_flags & (PF_R | PF_W)) == PF_R &&
            memmem((const void *)(info->dlpi_addr + header->p_vaddr), header->p_filesz, text,
                   strlen(text)))
            return true;
    }
    return false;
}

static int visit_loads(struct dl_phdr_info *info, size_t size, void *loads)
{
    (void)size;
    *(unsigned long long *)loads = info->dlpi_adds;
    return 1;
}

unsigned long long symbols_loads(void)
{
    unsigned long long loads = 0;

    walk(visit_loads, &loads);
    return loads;
}
