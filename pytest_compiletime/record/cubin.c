/* See cubin.h. The ELF structures are spelt out here, since only Linux has a header for them. */
#include "cubin.h"

#include <string.h>

typedef struct {
    char identity[16];
    uint16_t type, machine;
    uint32_t version;
    uint64_t entry, programs_at, sections_at;
    uint32_t flags;
    uint16_t size, program_size, programs, section_size, sections, names_section;
} Header;
typedef struct {
    uint32_t name, type;
    uint64_t flags, address, offset, size;
    uint32_t link, info;
    uint64_t alignment, entry_size;
} Section;
typedef struct {
    uint32_t name;
    uint8_t info, other;
    uint16_t section;
    uint64_t value, size;
} Entry;
#define MAGIC "\177ELF\2\1" /* 64 bits, little-endian */
enum { CUDA_MACHINE = 190, SYMBOL_TABLE = 2, KERNEL_FLAG = 0x10 };

/* A section named .nv.info is a list of these. One of the long format is followed by `size` bytes. */
typedef struct {
    uint8_t format, kind;
    uint16_t size;
} Note;
enum { LONG_FORMAT = 4 };
/* These kinds hold the three sizes of a block. */
enum { MOST_THREADS = 0x05, REQUIRED_THREADS = 0x10 };
/* These hold the number of a symbol, and a value. */
enum { FRAME_BYTES = 0x11, STACK_BYTES = 0x12, REGISTER_COUNT = 0x2f };
#define UNKNOWN_STACK UINT32_MAX /* that of a recursive kernel, for which its own frame has to do */

typedef struct {
    const char *bytes;
    size_t size;
    Header header;
} File;

/* Copy a part of the file, and say whether the file has it. */
static int copy(const File *file, uint64_t offset, void *to, size_t size) {
    if (offset > file->size || size > file->size - offset) return 0;
    memcpy(to, file->bytes + offset, size);
    return 1;
}

static Section section_at(const File *file, uint32_t number) {
    Section section = {0};
    uint64_t offset = file->header.sections_at + (uint64_t)number * sizeof(Section);
    if (number < file->header.sections) copy(file, offset, &section, sizeof(section));
    return section;
}

/* Return a text of a string table, or an empty one if it does not end within the file. */
static const char *text_at(const File *file, const Section *table, uint32_t position) {
    char last = 1;
    if (position >= table->size || table->offset > file->size || table->size > file->size - table->offset) return "";
    copy(file, table->offset + table->size - 1, &last, 1);
    return last == '\0' ? file->bytes + table->offset + position : "";
}

static int is_named(const char *name, const char *prefix, const char *rest) {
    return strncmp(name, prefix, strlen(prefix)) == 0 && strcmp(name + strlen(prefix), rest) == 0;
}

static void read_notes(const File *file, const Section *section, uint32_t number, CubinSymbol *kernel) {
    Note note;
    for (uint64_t at = 0; at < section->size && copy(file, section->offset + at, &note, sizeof(note));) {
        uint32_t values[3] = {0};
        at += sizeof(note);
        if (note.format != LONG_FORMAT) continue;
        if (note.size <= sizeof(values)) copy(file, section->offset + at, values, note.size);
        at += note.size;
        if (note.kind == MOST_THREADS || note.kind == REQUIRED_THREADS) {
            kernel->most_threads = values[0] * values[1] * values[2];
        }
        if (values[0] != number) continue;
        if (note.kind == REGISTER_COUNT) kernel->registers = values[1];
        int is_stack = note.kind == FRAME_BYTES || (note.kind == STACK_BYTES && values[1] != UNKNOWN_STACK);
        if (is_stack && values[1] > kernel->stack_bytes) kernel->stack_bytes = values[1];
    }
}

static void read_kernel(const File *file, uint32_t number, CubinSymbol *kernel) {
    Section names = section_at(file, file->header.names_section);
    for (uint32_t at = 0; at < file->header.sections; at++) {
        Section section = section_at(file, at);
        const char *name = text_at(file, &names, section.name);
        if (is_named(name, ".nv.info", "") || is_named(name, ".nv.info.", kernel->name)) {
            read_notes(file, &section, number, kernel);
        }
        if (is_named(name, ".nv.shared.", kernel->name)) kernel->shared_bytes = (uint32_t)section.size;
        if (is_named(name, ".nv.constant3", "")) kernel->constant_bytes = (uint32_t)section.size;
    }
}

int read_cubin(const char *cubin, size_t size, void (*visit)(const CubinSymbol *, void *), void *context) {
    File file = {cubin, size};
    if (size < sizeof(Header) || strncmp(cubin, MAGIC, strlen(MAGIC)) != 0) return 0;
    copy(&file, 0, &file.header, sizeof(Header));
    if (file.header.machine != CUDA_MACHINE) return 0;
    for (uint32_t at = 0; at < file.header.sections; at++) {
        Section table = section_at(&file, at);
        if (table.type != SYMBOL_TABLE) continue;
        Section names = section_at(&file, table.link);
        for (uint32_t number = 0; number < table.size / sizeof(Entry); number++) {
            Entry entry;
            if (!copy(&file, table.offset + (uint64_t)number * sizeof(Entry), &entry, sizeof(entry))) break;
            if (entry.size == 0) continue;
            CubinSymbol symbol = {text_at(&file, &names, entry.name), entry.size, (entry.other & KERNEL_FLAG) != 0};
            if (symbol.is_kernel) read_kernel(&file, number, &symbol);
            visit(&symbol, context);
        }
    }
    return 1;
}
