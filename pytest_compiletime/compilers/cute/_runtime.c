/* The functions of NVIDIA's runtime that CuTe's host code calls, for a dry run.
 *
 * The real runtime refuses the stand-in driver. These pass each call on to the driver, whose handles, numbers and
 * statuses are the same as the runtime's. A function that is not here is found in CuTe's own library, and fails there.
 */
#include <Python.h>
#include <dlfcn.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_DEVICE = 101 };

static void *in_driver(const char *name) {
    static void *driver;
    if (driver == NULL) driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    return dlsym(driver, name);
}

/* Each argument is an integer or an address. The driver ignores any that it does not need. */
typedef uintptr_t Word;
#define DRIVER(name) ((int (*)(Word, Word, Word, Word))in_driver(#name))
#define SAME_AS(name, ours) int ours(Word a, Word b, Word c, Word d) { return DRIVER(name)(a, b, c, d); }

SAME_AS(cuDeviceGetAttribute, _cudaDeviceGetAttribute)
SAME_AS(cuFuncSetAttribute, _cudaFuncSetAttribute)
SAME_AS(cuFuncSetAttribute, _cudaKernelSetAttributeForDevice)
SAME_AS(cuKernelGetAttribute, _cuKernelGetAttribute)
SAME_AS(cuLaunchKernelEx, _cudaLaunchKernelEx)
SAME_AS(cuLibraryGetGlobal, _cudaLibraryGetGlobal)
SAME_AS(cuLibraryGetKernel, _cudaLibraryGetKernel)
SAME_AS(cuOccupancyMaxActiveBlocksPerMultiprocessor, _cudaOccupancyMaxActiveBlocksPerMultiprocessor)
SAME_AS(cuTensorMapEncodeIm2col, _cuTensorMapEncodeIm2col)
SAME_AS(cuTensorMapEncodeTiled, _cuTensorMapEncodeTiled)

int _cudaGetDevice(int *device) { *device = 0; return SUCCESS; }
int _cudaSetDevice(int device) { return device == 0 ? SUCCESS : INVALID_DEVICE; }

/* The driver learns a kernel's limits only from a cubin, which follows the fat binary's two headers. */
int _cudaLibraryLoadData(void **library, const char *image) {
    enum { FAT_HEADER_BYTES = 16, ENTRY_SIZE_AT = FAT_HEADER_BYTES + 4 };
    if (memcmp(image, "\x50\xED\x55\xBA", 4) == 0) {
        uint32_t entry_bytes;
        memcpy(&entry_bytes, image + ENTRY_SIZE_AT, sizeof(entry_bytes));
        image += FAT_HEADER_BYTES + entry_bytes;
    }
    return DRIVER(cuLibraryLoadData)((Word)library, (Word)image, 0, 0);
}

/* A function that uses tvm-ffi has these two load and unload its kernels. */

int cuda_dialect_init_library_once(void **loaded, int (*load)(void **), int (*prepare)(void **, int device),
                                   void (*set_error)(const char *)) {
    if (*loaded != NULL) return SUCCESS;
    void *library = NULL;
    int status = load(&library);
    if (status == SUCCESS && prepare != NULL) status = prepare(&library, 0);
    if (status == SUCCESS) {
        *loaded = library;
    } else {
        const char *name;
        DRIVER(cuGetErrorName)(status, (Word)&name, 0, 0);
        set_error(name);
    }
    return status;
}

void cuda_dialect_unload_library_once(void **loaded) { *loaded = NULL; }

static PyModuleDef_Slot slots[] = {
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_runtime", .m_slots = slots};

PyMODINIT_FUNC PyInit__runtime(void) { return PyModuleDef_Init(&module); }
