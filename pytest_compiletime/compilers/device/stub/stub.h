/* A stand-in for NVIDIA's driver library. It is linked under the driver's name, libcuda.so.1, so once Python has
 * imported it, the loader gives it to whoever asks for the driver.
 *
 * The types and numbers here are those of cuda.h, which need not be installed. No function takes the GIL.
 */
#pragma once
#define _GNU_SOURCE 1
#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
typedef uintptr_t CUdeviceptr;
typedef void *Handle;

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    FILE_NOT_FOUND = 301,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    LAUNCH_OUT_OF_RESOURCES = 701,
    LAUNCH_TIMEOUT = 702,
    ALREADY_REGISTERED = 712,
    NOT_REGISTERED = 713,
    COOPERATIVE_LAUNCH_TOO_LARGE = 720,
    NOT_SUPPORTED = 801,
};

#define API __attribute__((visibility("default"))) CUresult
#define DOES_NOTHING(name) API name(void) { return SUCCESS; }

/* The device, as `specs.py` describes it. */
#define ATTRIBUTES 148 /* those of CUDA 13.0, on which the answers were recorded */
enum {
    MAX_THREADS_PER_BLOCK = 1,
    MAX_BLOCK_DIM_X = 2,
    MAX_GRID_DIM_X = 5,
    MAX_SHARED_MEMORY_PER_BLOCK = 8,
    WARP_SIZE = 10,
    MULTIPROCESSOR_COUNT = 16,
    MAX_THREADS_PER_MULTIPROCESSOR = 39,
    COMPUTE_CAPABILITY_MAJOR = 75,
    COMPUTE_CAPABILITY_MINOR = 76,
    MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81,
    MAX_REGISTERS_PER_MULTIPROCESSOR = 82,
    MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    MAX_BLOCKS_PER_MULTIPROCESSOR = 106,
    RESERVED_SHARED_MEMORY_PER_BLOCK = 111,
};
typedef struct {
    char name[64];
    int driver_version;
    size_t memory;
    float elapsed_milliseconds;
    int attributes[ATTRIBUTES];
} Device;
extern Device device;
extern const Handle the_context;

/* What the running test has done, in memory that its child processes share. `tally.py` has the same order. */
enum {
    LAUNCHES, WAITS, REFUSALS, FAILED_COMPILES, UNLINKED, FIRST_LAUNCH, COMPUTED, MADE_UP_READS, TOO_LARGE,
    NOTED_FILES, COUNTERS
};
/* The counters are followed by the name of the first thing that was refused. */
#define REFUSED_BYTES 128
#define TALLY_BYTES (COUNTERS * sizeof(int64_t) + REFUSED_BYTES)
extern int64_t *tally;
extern int64_t limits[COUNTERS];
CUresult count(int counter);
CUresult count_wait(void);
CUresult refuse(const char *what);
CUresult too_large(CUresult error);

/* A kernel or a variable of a loaded module. */
#define FUNCTION_ATTRIBUTES 32
enum {
    FUNCTION_MAX_THREADS = 0,
    FUNCTION_SHARED_BYTES = 1,
    FUNCTION_CONSTANT_BYTES = 2,
    FUNCTION_LOCAL_BYTES = 3,
    FUNCTION_REGISTERS = 4,
    FUNCTION_PTX_VERSION = 5,
    FUNCTION_BINARY_VERSION = 6,
    FUNCTION_MAX_DYNAMIC_SHARED = 8,
    FUNCTION_CARVEOUT = 9,
};
typedef struct Symbol {
    struct Symbol *next;
    char *name;
    size_t size;
    CUdeviceptr address;
    int is_kernel;
    unsigned launch_bound; /* the most threads that its source allows, or 0 */
    int attributes[FUNCTION_ATTRIBUTES];
} Symbol;

typedef struct {
    Symbol *symbols;
    int is_cubin;
} Module;
int threads_by_registers(int registers);

typedef struct {
    const Symbol *function;
    unsigned grid[3], block[3], shared_bytes;
    Handle stream;
    int cooperative;
    void **parameters;
} Launch;
extern void (*launch_watcher)(const Launch *);

/* One lock guards the tables of allocations and of symbols. */
void lock_tables(void);
void unlock_tables(void);

API cuMemAlloc_v2(CUdeviceptr *pointer, size_t size);
