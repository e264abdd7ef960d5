/* Loads compiled code, as far as to know which kernels and variables it has.
 *
 * Modules and libraries are the same thing here, and so are functions and kernels. None is ever freed, since a
 * compiler may hold on to a kernel whose module it has unloaded.
 */
#include "stub.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "../../../record/cubin.h"

#define REGISTERS 32
/* Only a cubin lists its symbols. In PTX or a fat binary every name is found, and a variable gets this size. */
#define UNKNOWN_SIZE (1 << 20)

typedef struct {
    void *first_input;
    size_t size;
} Link;

static Symbol *add_symbol(Module *module, const char *name, size_t size) {
    Symbol *symbol = calloc(1, sizeof(Symbol));
    if (symbol == NULL || (symbol->name = strdup(name)) == NULL) return NULL;
    int version = 10 * device.attributes[COMPUTE_CAPABILITY_MAJOR] + device.attributes[COMPUTE_CAPABILITY_MINOR];
    symbol->size = size;
    symbol->attributes[FUNCTION_MAX_THREADS] = device.attributes[MAX_THREADS_PER_BLOCK];
    symbol->attributes[FUNCTION_REGISTERS] = REGISTERS;
    symbol->attributes[FUNCTION_PTX_VERSION] = symbol->attributes[FUNCTION_BINARY_VERSION] = version;
    symbol->attributes[FUNCTION_MAX_DYNAMIC_SHARED] = device.attributes[MAX_SHARED_MEMORY_PER_BLOCK];
    symbol->attributes[FUNCTION_CARVEOUT] = -1; /* no preference */
    symbol->next = module->symbols;
    module->symbols = symbol;
    return symbol;
}

static void add_from_cubin(const CubinSymbol *found, void *module) {
    Symbol *symbol = add_symbol(module, found->name, found->size);
    if (symbol == NULL || !found->is_kernel) return;
    int has_reserved = device.attributes[COMPUTE_CAPABILITY_MAJOR] >= 9;
    unsigned reserved = has_reserved ? device.attributes[RESERVED_SHARED_MEMORY_PER_BLOCK] : 0;
    int shared = found->shared_bytes > reserved ? found->shared_bytes - reserved : 0;
    unsigned threads = threads_by_registers(found->registers);
    if (found->most_threads > 0 && found->most_threads < threads) threads = found->most_threads;
    symbol->is_kernel = 1;
    symbol->launch_bound = found->most_threads;
    symbol->attributes[FUNCTION_MAX_THREADS] = threads;
    symbol->attributes[FUNCTION_REGISTERS] = found->registers;
    symbol->attributes[FUNCTION_LOCAL_BYTES] = found->stack_bytes;
    symbol->attributes[FUNCTION_CONSTANT_BYTES] = found->constant_bytes;
    symbol->attributes[FUNCTION_SHARED_BYTES] = shared;
    symbol->attributes[FUNCTION_MAX_DYNAMIC_SHARED] -= shared;
}

static Symbol *find_symbol(Module *module, const char *name) {
    lock_tables();
    Symbol *symbol = module->symbols;
    while (symbol != NULL && strcmp(symbol->name, name) != 0) symbol = symbol->next;
    if (symbol == NULL && !module->is_cubin) symbol = add_symbol(module, name, UNKNOWN_SIZE);
    unlock_tables();
    return symbol;
}

static CUresult load(Module **module, const char *image, size_t size) {
    if (image == NULL || size == 0 || image[0] == '\0') return INVALID_IMAGE;
    *module = calloc(1, sizeof(Module));
    if (*module == NULL) return OUT_OF_MEMORY;
    (*module)->is_cubin = read_cubin(image, size, add_from_cubin, *module);
    return SUCCESS;
}

/* The driver is not told an image's size, so it has to trust the image. */
API cuModuleLoadData(Module **module, const char *image) { return load(module, image, SIZE_MAX); }

API cuModuleLoad(Module **module, const char *path) {
    struct stat status;
    FILE *file = stat(path, &status) == 0 ? fopen(path, "rb") : NULL;
    if (file == NULL) return FILE_NOT_FOUND;
    char *image = malloc(status.st_size + 1);
    CUresult result = image == NULL ? OUT_OF_MEMORY : load(module, image, fread(image, 1, status.st_size, file));
    free(image);
    fclose(file);
    return result;
}

API cuModuleGetFunction(Symbol **function, Module *module, const char *name) {
    if (module == NULL) return INVALID_HANDLE;
    *function = find_symbol(module, name);
    return *function == NULL ? NOT_FOUND : SUCCESS;
}

API cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size, Module *module, const char *name) {
    Symbol *variable;
    CUresult result = cuModuleGetFunction(&variable, module, name);
    if (result == SUCCESS && variable->address == 0) result = cuMemAlloc_v2(&variable->address, variable->size);
    if (result != SUCCESS) return result;
    if (address != NULL) *address = variable->address;
    if (size != NULL) *size = variable->size;
    return SUCCESS;
}

API cuFuncGetAttribute(int *value, int attribute, Symbol *function) {
    if (function == NULL) return INVALID_HANDLE;
    if (attribute < 0 || attribute >= FUNCTION_ATTRIBUTES) return INVALID_VALUE;
    *value = function->attributes[attribute];
    return SUCCESS;
}

API cuFuncSetAttribute(Symbol *function, int attribute, int value) {
    if (function == NULL) return INVALID_HANDLE;
    int most_shared = device.attributes[MAX_SHARED_MEMORY_PER_BLOCK_OPTIN];
    most_shared -= function->attributes[FUNCTION_SHARED_BYTES];
    if (attribute < FUNCTION_MAX_DYNAMIC_SHARED || attribute >= FUNCTION_ATTRIBUTES) return INVALID_VALUE;
    if (attribute == FUNCTION_MAX_DYNAMIC_SHARED && value > most_shared) return too_large(INVALID_VALUE);
    function->attributes[attribute] = value;
    return SUCCESS;
}

DOES_NOTHING(cuModuleUnload)
DOES_NOTHING(cuLibraryUnload)
DOES_NOTHING(cuFuncSetCacheConfig)
DOES_NOTHING(cuKernelSetCacheConfig)

API cuModuleLoadDataEx(Module **module, const char *image) { return cuModuleLoadData(module, image); }
API cuLibraryLoadData(Module **module, const char *image) { return cuModuleLoadData(module, image); }
API cuLibraryLoadFromFile(Module **module, const char *path) { return cuModuleLoad(module, path); }
API cuLibraryGetModule(Module **module, Module *library) { *module = library; return SUCCESS; }
API cuKernelGetFunction(Symbol **function, Symbol *kernel) { *function = kernel; return SUCCESS; }
API cuKernelGetName(const char **name, Symbol *kernel) { *name = kernel->name; return SUCCESS; }

API cuLibraryGetKernel(Symbol **kernel, Module *library, const char *name) {
    return cuModuleGetFunction(kernel, library, name);
}

API cuLibraryEnumerateKernels(Symbol **kernels, unsigned most, Module *library) {
    if (library == NULL) return INVALID_HANDLE;
    if (!library->is_cubin) return refuse("cuLibraryEnumerateKernels for other code than a cubin");
    unsigned found = 0;
    for (Symbol *symbol = library->symbols; symbol != NULL && found < most; symbol = symbol->next) {
        if (symbol->is_kernel) kernels[found++] = symbol;
    }
    return SUCCESS;
}

API cuLibraryGetGlobal(CUdeviceptr *address, size_t *size, Module *library, const char *name) {
    return cuModuleGetGlobal_v2(address, size, library, name);
}

API cuKernelGetAttribute(int *value, int attribute, Symbol *kernel) {
    return cuFuncGetAttribute(value, attribute, kernel);
}

API cuKernelSetAttribute(int attribute, int value, Symbol *kernel) {
    return cuFuncSetAttribute(kernel, attribute, value);
}

/* The driver's own linker, which CuPy uses to add NVIDIA's device library. The result is the first input. */

DOES_NOTHING(cuLinkAddFile_v2)

API cuLinkCreate_v2(unsigned options, void *names, void *values, Link **link) {
    *link = calloc(1, sizeof(Link));
    return *link == NULL ? OUT_OF_MEMORY : SUCCESS;
}

API cuLinkAddData_v2(Link *link, int kind, const void *data, size_t size) {
    if (link->first_input != NULL) return SUCCESS;
    link->first_input = malloc(size);
    if (link->first_input == NULL) return OUT_OF_MEMORY;
    memcpy(link->first_input, data, size);
    link->size = size;
    return SUCCESS;
}

API cuLinkComplete(Link *link, void **image, size_t *size) {
    count(UNLINKED);
    *image = link->first_input;
    if (size != NULL) *size = link->size;
    return *image == NULL ? INVALID_VALUE : SUCCESS;
}

API cuLinkDestroy(Link *link) {
    free(link->first_input);
    free(link);
    return SUCCESS;
}
