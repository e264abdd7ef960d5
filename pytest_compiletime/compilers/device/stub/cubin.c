/* Reads a cubin, an ELF file: its kernels and variables, and the memory and registers that each kernel uses. */
#include "stub.h"

#include <elf.h>
#include <string.h>

/* The section .nv.info is a list of these. One of the long format is followed by `size` bytes. */
typedef struct {
    uint8_t format, kind;
    uint16_t size;
} Note;
enum { LONG_FORMAT = 4 };
/* These kinds hold the number of a symbol, and a value. */
enum { STACK_BYTES = 0x12, REGISTER_COUNT = 0x2f };

static void read_notes(Symbol *kernel, uint32_t number, const char *start, const char *end) {
    for (const char *at = start; at + sizeof(Note) <= end; at += sizeof(Note)) {
        Note note;
        uint32_t pair[2];
        memcpy(&note, at, sizeof(note));
        if (note.format != LONG_FORMAT) continue;
        if (note.size == sizeof(pair)) {
            memcpy(pair, at + sizeof(note), sizeof(pair));
            if (pair[0] == number && note.kind == STACK_BYTES) kernel->attributes[FUNCTION_LOCAL_BYTES] = pair[1];
            if (pair[0] == number && note.kind == REGISTER_COUNT) kernel->attributes[FUNCTION_REGISTERS] = pair[1];
        }
        at += note.size;
    }
}

static void set_shared_bytes(Symbol *kernel, int section_bytes) {
    /* From sm_90 on, the section begins with the part that the system keeps for itself. */
    int has_reserved = device.attributes[COMPUTE_CAPABILITY_MAJOR] >= 9;
    int reserved = has_reserved ? device.attributes[RESERVED_SHARED_MEMORY_PER_BLOCK] : 0;
    int own = section_bytes > reserved ? section_bytes - reserved : 0;
    kernel->attributes[FUNCTION_SHARED_BYTES] = own;
    kernel->attributes[FUNCTION_MAX_DYNAMIC_SHARED] -= own;
}

static void read_resources(Symbol *kernel, uint32_t number, const char *cubin) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)cubin;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(cubin + header->e_shoff);
    const char *shared = ".nv.shared.";
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        const char *name = cubin + sections[header->e_shstrndx].sh_offset + section->sh_name;
        const char *start = cubin + section->sh_offset;
        if (strcmp(name, ".nv.info") == 0) read_notes(kernel, number, start, start + section->sh_size);
        if (strcmp(name, ".nv.constant3") == 0) kernel->attributes[FUNCTION_CONSTANT_BYTES] = section->sh_size;
        if (strncmp(name, shared, strlen(shared)) == 0 && strcmp(name + strlen(shared), kernel->name) == 0) {
            set_shared_bytes(kernel, section->sh_size);
        }
    }
}

void read_cubin(Module *module, const char *cubin) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)cubin;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(cubin + header->e_shoff);
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        if (section->sh_type != SHT_SYMTAB) continue;
        const char *names = cubin + sections[section->sh_link].sh_offset;
        const Elf64_Sym *entries = (const Elf64_Sym *)(cubin + section->sh_offset);
        for (uint32_t number = 0; number < section->sh_size / sizeof(Elf64_Sym); number++) {
            const Elf64_Sym *entry = &entries[number];
            Symbol *symbol = entry->st_size > 0 ? add_symbol(module, names + entry->st_name, entry->st_size) : NULL;
            if (symbol != NULL && ELF64_ST_TYPE(entry->st_info) == STT_FUNC) read_resources(symbol, number, cubin);
        }
    }
}
