#include "cli/launcher/binary.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/binfmts.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/launcher/message.h"
#include "os/basics.h"

struct contents contents_of(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status = {0};
    void *bytes = MAP_FAILED;

    if (file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode))
        bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (file >= 0)
        close(file);
    return bytes == MAP_FAILED ? (struct contents){"", 0}
                               : (struct contents){bytes, (size_t)status.st_size};
}

bool contents_read(struct contents contents, size_t offset, void *into, size_t size)
{
    if (offset > contents.size || size > contents.size - offset)
        return false;
    memcpy(into, contents.bytes + offset, size);
    return true;
}

const char *contents_string(struct contents contents, size_t offset)
{
    bool ends =
        offset < contents.size && memchr(contents.bytes + offset, 0, contents.size - offset);

    return ends ? contents.bytes + offset : "";
}

/* The first segment of a type; of PT_LOAD, the one with `address`. Zeros if there is none. */
static Elf64_Phdr find_segment(struct contents file, const Elf64_Ehdr *header, uint32_t type,
                               uint64_t address)
{
    Elf64_Phdr segment;

    for (size_t i = 0; i < header->e_phnum; i++)
        if (contents_read(file, header->e_phoff + i * sizeof segment, &segment, sizeof segment) &&
            segment.p_type == type &&
            (type != PT_LOAD || address - segment.p_vaddr < segment.p_filesz))
            return segment;
    return (Elf64_Phdr){0};
}

/* Steps `offset` past the next entry with this tag in the dynamic section. */
static bool next_entry(struct contents file, size_t *offset, int64_t tag, Elf64_Dyn *entry)
{
    while (*offset && contents_read(file, *offset, entry, sizeof *entry) && entry->d_tag) {
        *offset += sizeof *entry;
        if (entry->d_tag == tag)
            return true;
    }
    return false;
}

static void inspect_linking(struct contents file, const Elf64_Ehdr *header, struct binary *binary)
{
    size_t dynamic = find_segment(file, header, PT_DYNAMIC, 0).p_offset, at = dynamic;
    Elf64_Dyn entry, strings;

    /* The loader has no interpreter either, but it has a name, and it does preload. */
    binary->is_static = !find_segment(file, header, PT_INTERP, 0).p_type &&
                        !next_entry(file, &at, DT_SONAME, &entry);
    at = dynamic;
    if (!next_entry(file, &at, DT_STRTAB, &strings))
        return;

    Elf64_Phdr holder = find_segment(file, header, PT_LOAD, strings.d_un.d_ptr);
    size_t names = holder.p_offset + (strings.d_un.d_ptr - holder.p_vaddr);
    for (at = dynamic; next_entry(file, &at, DT_NEEDED, &entry);) {
        const char *name = contents_string(file, names + entry.d_un.d_val);
        binary->needs_asan |= strstr(name, "libasan.") || strstr(name, "libclang_rt.asan");
    }
}

struct binary binary_inspect(const char *path)
{
    struct contents file = contents_of(path);
    struct binary binary = {0};
    char line[BINPRM_BUF_SIZE + 1] = "";
    Elf64_Ehdr header;

    contents_read(file, 0, line, min_size(file.size, BINPRM_BUF_SIZE));
    if (strncmp(line, "#!", 2) == 0) {
        const char *name = line + 2 + strspn(line + 2, " \t");
        binary.interpreter = text_of("%.*s", (int)strcspn(name, " \t\n"), name);
    } else if (contents_read(file, 0, &header, sizeof header) &&
               memcmp(header.e_ident, ELFMAG, SELFMAG) == 0) {
        binary.architecture = (unsigned)header.e_ident[EI_CLASS] << 16 | header.e_machine;
        if (header.e_ident[EI_CLASS] == ELFCLASS64)
            inspect_linking(file, &header, &binary);
    }
    return binary;
}
