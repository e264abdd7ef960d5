/* Counts the allocations of chosen native libraries, per thread.
 *
 * A library calls malloc through a slot of its import table, which the loader has filled in. `attach` points each such
 * slot at a relay, which adds one to the thread's count and jumps to what the slot held. So the library keeps the
 * allocator that it had, and `free` needs no change. Other systems than those below get a module that attaches nothing.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#if defined(__linux__) && defined(__GLIBC__) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define CALL_SLOT R_X86_64_JUMP_SLOT
#define ADDRESS_SLOT R_X86_64_GLOB_DAT
#else
#define CALL_SLOT R_AARCH64_JUMP_SLOT
#define ADDRESS_SLOT R_AARCH64_GLOB_DAT
#endif

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* The default model calls into the loader on each access. */
static __thread __attribute__((tls_model("initial-exec"))) unsigned long long allocations;

static unsigned long long own_allocations(void) { return allocations; }

/* Other threads can read a thread's count to within one batch. An atomic addition for each allocation would be slow. */
#define BATCH 256
static unsigned long long by_thread[4093]; /* by the thread's id; two threads seldom share a place */
static unsigned long long of_all_threads;

static __attribute__((noinline)) void publish_batch(void) {
    static __thread long thread;
    if (thread == 0) thread = syscall(SYS_gettid);
    __atomic_fetch_add(&by_thread[thread % LENGTH(by_thread)], BATCH, __ATOMIC_RELAXED);
    __atomic_fetch_add(&of_all_threads, BATCH, __ATOMIC_RELAXED);
}

static unsigned long long allocations_of(unsigned long thread) {
    return __atomic_load_n(&by_thread[thread % LENGTH(by_thread)], __ATOMIC_RELAXED);
}

static unsigned long long others_allocations(void) {
    return __atomic_load_n(&of_all_threads, __ATOMIC_RELAXED) - allocations / BATCH * BATCH;
}

/* The relays */

/* Every allocating function takes at most three integers or pointers, and returns one, all in registers. */
typedef void *(*Allocator)(size_t, size_t, size_t);

typedef struct {
    Allocator allocator;
    unsigned long long step; /* 0 for an operator new that ends in a slot which is counted as well */
    int is_new;
} Route;

#define EIGHT(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
/* Octal, from 000 to 077. One relay serves all the slots that hold the same function. */
#define ALL_RELAYS(each)                                            \
    EIGHT(each, 00) EIGHT(each, 01) EIGHT(each, 02) EIGHT(each, 03) \
    EIGHT(each, 04) EIGHT(each, 05) EIGHT(each, 06) EIGHT(each, 07)

static Route routes[64];
static size_t routes_used;

#define DEFINE_RELAY(n)                                                    \
    static void *relay_##n(size_t a, size_t b, size_t c) {                 \
        if (routes[n].step && ++allocations % BATCH == 0) publish_batch(); \
        return routes[n].allocator(a, b, c);                               \
    }
#define NAME_RELAY(n) relay_##n,
ALL_RELAYS(DEFINE_RELAY)
static const Allocator relays[LENGTH(routes)] = {ALL_RELAYS(NAME_RELAY)};

static int is_relay(Allocator function) {
    for (size_t i = 0; i < routes_used; i++) {
        if (relays[i] == function) return 1;
    }
    return 0;
}

/* Return the relay to an allocator, or NULL if all are taken. */
static Allocator relay_to(Allocator allocator, int is_new) {
    for (size_t i = 0; i < routes_used; i++) {
        if (routes[i].allocator == allocator) return relays[i];
    }
    if (routes_used == LENGTH(routes)) return NULL;
    routes[routes_used] = (Route){allocator, 1, is_new};
    return relays[routes_used++];
}

/* The libraries */

typedef struct {
    Allocator *address;
    const char *symbol;
    int is_import; /* the library has no function of that name itself */
} Slot;

typedef struct Library {
    void *handle; /* never closed, so the library stays where it is */
    uintptr_t base, start, end;
    uintptr_t protected_start, protected_end; /* the pages that the loader made read-only (RELRO) */
    Slot slots[32];                           /* two for each allocating function, with room to spare */
    size_t slots_used;
    struct Library *next;
} Library;

static Library *libraries;

static int is_operator_new(const char *symbol) {
    /* Not the placement forms, which allocate nothing, nor those that a program has added. */
    static const char *const forms[] = {"", "RKSt9nothrow_t", "St11align_val_t", "St11align_val_tRKSt9nothrow_t"};
    if (strncmp(symbol, "_Znwm", 5) != 0 && strncmp(symbol, "_Znam", 5) != 0) return 0;
    for (size_t i = 0; i < LENGTH(forms); i++) {
        if (strcmp(symbol + 5, forms[i]) == 0) return 1;
    }
    return 0;
}

static int allocates(const char *symbol) {
    static const char *const names[] = {"malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign", "memalign"};
    if (symbol[0] == '_') return is_operator_new(symbol);
    for (size_t i = 0; i < LENGTH(names); i++) {
        if (symbol[0] == names[i][0] && strcmp(symbol, names[i]) == 0) return 1;
    }
    return 0;
}

static int holds(const Library *library, Allocator function) {
    return library->start <= (uintptr_t)function && (uintptr_t)function < library->end;
}

static uintptr_t page_of(uintptr_t address) {
    return address & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
}

static uintptr_t dynamic_value(const Elf64_Dyn *entry, Elf64_Sxword tag) {
    for (; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
}

static const void *dynamic_table(const Library *library, const Elf64_Dyn *dynamic, Elf64_Sxword tag) {
    uintptr_t address = dynamic_value(dynamic, tag);
    /* The loader has added the base already, unless the section is read-only. */
    if (address != 0 && address < library->start) address += library->base;
    return (const void *)address;
}

static void find_slots(Library *library, const Elf64_Dyn *dynamic, Elf64_Sxword table, size_t skip, size_t bytes) {
    const Elf64_Rela *relocations = dynamic_table(library, dynamic, table);
    const Elf64_Sym *symbols = dynamic_table(library, dynamic, DT_SYMTAB);
    const char *names = dynamic_table(library, dynamic, DT_STRTAB);
    if (relocations == NULL || symbols == NULL || names == NULL) return;
    for (size_t i = skip; i < bytes / sizeof(Elf64_Rela) && library->slots_used < LENGTH(library->slots); i++) {
        size_t type = ELF64_R_TYPE(relocations[i].r_info);
        if (type != CALL_SLOT && type != ADDRESS_SLOT) continue;
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        if (!allocates(names + symbol->st_name)) continue;
        Allocator *address = (Allocator *)(library->base + relocations[i].r_offset);
        library->slots[library->slots_used++] = (Slot){address, names + symbol->st_name, symbol->st_shndx == SHN_UNDEF};
    }
}

static void read_library(Library *library, const struct dl_phdr_info *loaded) {
    const Elf64_Dyn *dynamic = NULL;
    library->base = loaded->dlpi_addr;
    library->start = UINTPTR_MAX;
    for (size_t i = 0; i < loaded->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &loaded->dlpi_phdr[i];
        uintptr_t start = library->base + segment->p_vaddr;
        uintptr_t end = start + segment->p_memsz;
        if (segment->p_type == PT_LOAD) {
            library->start = Py_MIN(library->start, start);
            library->end = Py_MAX(library->end, end);
        } else if (segment->p_type == PT_DYNAMIC) {
            dynamic = (const Elf64_Dyn *)start;
        } else if (segment->p_type == PT_GNU_RELRO) {
            /* As the loader does, leave out a last page that is shared with writable data. */
            library->protected_start = page_of(start);
            library->protected_end = page_of(end);
        }
    }
    if (dynamic == NULL) return;
    find_slots(library, dynamic, DT_JMPREL, 0, dynamic_value(dynamic, DT_PLTRELSZ));
    /* The relocations that name no symbol come first, and a large library has a million. */
    find_slots(library, dynamic, DT_RELA, dynamic_value(dynamic, DT_RELACOUNT), dynamic_value(dynamic, DT_RELASZ));
}

/* Return the function of this name that the process offers to all libraries, or NULL.
 *
 * A program that is not position-independent, such as Debian's and Ubuntu's Python, offers a stub of its own in place
 * of a function whose address it takes. The stub leads to the first library that has the function. */
static Allocator global_function(const char *symbol) {
    void *found = dlsym(RTLD_DEFAULT, symbol);
    Dl_info place;
    Elf64_Sym *entry = NULL;
    if (found == NULL || !dladdr1(found, &place, (void **)&entry, RTLD_DL_SYMENT)) return (Allocator)found;
    if (entry == NULL || entry->st_shndx != SHN_UNDEF) return (Allocator)found;

    struct link_map *program, *owner;
    dladdr1(found, &place, (void **)&program, RTLD_DL_LINKMAP);
    for (struct link_map *next = program->l_next; next != NULL; next = next->l_next) {
        void *handle = dlopen(next->l_name, RTLD_LAZY | RTLD_NOLOAD);
        if (handle == NULL) continue;
        void *own = dlsym(handle, symbol); /* or one of its dependencies' */
        dlclose(handle);
        if (own == NULL || !dladdr1(own, &place, (void **)&owner, RTLD_DL_LINKMAP)) continue;
        if (owner == next) return (Allocator)own;
    }
    return (Allocator)found;
}

/* Return the function that a slot stands for, or NULL if that cannot be told. */
static Allocator allocator_of(const Library *library, const Slot *slot) {
    Allocator held = *slot->address;
    if (!holds(library, held)) return held;
    Allocator local = (Allocator)dlsym(library->handle, slot->symbol);
    if (!slot->is_import && held == local) return held;
    /* The slot is bound at its first call. If the process and the library's own dependencies offer different
     * functions, the choice depends on how the library was opened, which the loader does not tell. */
    Allocator global = global_function(slot->symbol);
    if (global == NULL) return local;
    return local == NULL || local == global ? global : NULL;
}

static int write_slot(const Library *library, const Slot *slot, Allocator relay) {
    uintptr_t page = page_of((uintptr_t)slot->address);
    size_t page_size = sysconf(_SC_PAGESIZE);
    int is_protected = library->protected_start <= page && page < library->protected_end;
    if (is_protected && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0) return 0;
    __atomic_store_n(slot->address, relay, __ATOMIC_RELEASE); /* another thread may be calling through it */
    if (is_protected) mprotect((void *)page, page_size, PROT_READ);
    return 1;
}

/* An operator new inside a counted library calls malloc through that library's slot, which counts it. */
static void count_nothing_twice(void) {
    for (const Library *library = libraries; library != NULL; library = library->next) {
        for (size_t i = 0; i < routes_used; i++) {
            if (routes[i].is_new && holds(library, routes[i].allocator)) routes[i].step = 0;
        }
    }
}

/* Point a library's slots at relays, and say whether all are. A memory profiler may have taken them over since. */
static int redirect(const Library *library) {
    for (size_t i = 0; i < library->slots_used; i++) {
        const Slot *slot = &library->slots[i];
        if (is_relay(*slot->address) || *slot->address == NULL) continue; /* NULL: a weak symbol that nobody has */
        Allocator allocator = allocator_of(library, slot);
        Allocator relay = allocator == NULL ? NULL : relay_to(allocator, is_operator_new(slot->symbol));
        if (relay == NULL || !write_slot(library, slot, relay)) return 0;
        count_nothing_twice();
    }
    return library->slots_used > 0;
}

static Library *library_for(const struct dl_phdr_info *loaded) {
    for (Library *known = libraries; known != NULL; known = known->next) {
        if (known->base == loaded->dlpi_addr) return known;
    }
    void *handle = dlopen(loaded->dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
    Library *library = handle == NULL ? NULL : calloc(1, sizeof(Library));
    if (library == NULL) return NULL;
    library->handle = handle;
    read_library(library, loaded);
    library->next = libraries;
    libraries = library;
    return library;
}

typedef struct {
    const char *name;
    size_t name_length;
    struct dl_phdr_info found[8]; /* a process can hold several versions of one library */
    size_t matches;
} Search;

static int note_if_named(struct dl_phdr_info *loaded, size_t size, void *data) {
    Search *search = data;
    const char *slash = strrchr(loaded->dlpi_name, '/');
    const char *file = slash == NULL ? loaded->dlpi_name : slash + 1;
    /* The name must end at a dot, or libnvrtc would take in libnvrtc-builtins. */
    if (strncmp(file, search->name, search->name_length) != 0 || file[search->name_length] != '.') return 0;
    if (search->matches < LENGTH(search->found)) search->found[search->matches] = *loaded;
    search->matches++;
    return 0;
}

static int attach_by_name(const char *name) {
    Search search = {.name = name, .name_length = strlen(name)};
    /* The loader is locked during the walk, so the libraries are opened only after it. */
    dl_iterate_phdr(note_if_named, &search);
    int attached = 0 < search.matches && search.matches <= LENGTH(search.found);
    for (size_t i = 0; attached && i < search.matches; i++) {
        const Library *library = library_for(&search.found[i]);
        attached = library != NULL && redirect(library);
    }
    return attached;
}

#else

static unsigned long long own_allocations(void) { return 0; }
static unsigned long long allocations_of(unsigned long thread) { return 0; }
static unsigned long long others_allocations(void) { return 0; }
static int attach_by_name(const char *name) { return 0; }

#endif

static PyObject *attach(PyObject *module, PyObject *name) {
    const char *text = PyUnicode_AsUTF8(name);
    if (text == NULL) return NULL;
    int attached;
#ifdef Py_GIL_DISABLED
    /* As the GIL does, this keeps other threads out of the tables, and a fork out of the middle of a change. */
    Py_BEGIN_CRITICAL_SECTION(module);
    attached = attach_by_name(text);
    Py_END_CRITICAL_SECTION();
#else
    attached = attach_by_name(text);
#endif
    return PyBool_FromLong(attached);
}

static PyObject *count(PyObject *module, PyObject *unused) {
    return PyLong_FromUnsignedLongLong(own_allocations());
}

static PyObject *count_others(PyObject *module, PyObject *unused) {
    return PyLong_FromUnsignedLongLong(others_allocations());
}

static PyObject *count_of(PyObject *module, PyObject *thread) {
    unsigned long id = PyLong_AsUnsignedLong(thread);
    return PyErr_Occurred() ? NULL : PyLong_FromUnsignedLongLong(allocations_of(id));
}

static PyMethodDef methods[] = {
    {"attach", attach, METH_O, "Count the loaded libraries of this name, and say whether that worked. Safe to repeat."},
    {"count", count, METH_NOARGS, "This thread's allocations so far."},
    {"count_others", count_others, METH_NOARGS, "About how many all other threads have made."},
    {"count_of", count_of, METH_O, "About how many the thread with this native id has made."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, methods};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    /* The count is per thread, and `attach` locks. Without this, importing the module would switch the GIL back on. */
    if (module != NULL && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0) Py_CLEAR(module);
#endif
    return module;
}
