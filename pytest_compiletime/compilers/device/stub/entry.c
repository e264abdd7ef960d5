/* How callers find the driver's functions and read its errors, and what is counted of them. */
#include "stub.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

/* From this version on, cuStreamGetCtx has one more result. */
#define GREEN_CONTEXTS_VERSION 12050
/* From this one on, cuGetProcAddress has. */
#define STATUS_VERSION 12000
/* From this one on, cuCtxGetDevice takes a context. */
#define GIVEN_CONTEXT_VERSION 13000
#define SYMBOL_NOT_FOUND 1

static int64_t own_tally[TALLY_BYTES / sizeof(int64_t)];
int64_t *tally = own_tally;
int64_t limits[COUNTERS];

static int64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Return a time that is later than that of each noted file, and no later than that of any write from now on.
 * Files' times come from the coarse clock, which lags by some milliseconds, so it may have to catch up first. */
static int64_t time_between_writes(void) {
    const struct timespec pause = {.tv_nsec = 200000};
    int64_t now = nanoseconds(CLOCK_REALTIME);
    while (tally[NOTED_FILES] > 0 && nanoseconds(CLOCK_REALTIME_COARSE) <= now) {
        nanosleep(&pause, NULL);
    }
    return nanoseconds(CLOCK_REALTIME_COARSE);
}

/* Add one to a counter, and fail if that takes it past its limit. */
CUresult count(int counter) {
    int64_t total = __atomic_add_fetch(&tally[counter], 1, __ATOMIC_RELAXED);
    if (counter == LAUNCHES && total == 1) {
        tally[FIRST_LAUNCH] = time_between_writes();
    }
    return limits[counter] > 0 && total > limits[counter] ? LAUNCH_TIMEOUT : SUCCESS;
}

/* Before the first launch, nothing can be waiting for a kernel. */
CUresult count_wait(void) { return tally[LAUNCHES] > 0 ? count(WAITS) : SUCCESS; }

/* Count a call of something that is not stood in for, and keep its name if it is the test's first. */
CUresult refuse(const char *what) {
    int is_first = __atomic_add_fetch(&tally[REFUSALS], 1, __ATOMIC_RELAXED) == 1;
    if (is_first) snprintf((char *)&tally[COUNTERS], REFUSED_BYTES, "%s", what);
    return NOT_SUPPORTED;
}

/* Count a kernel that needs more than the device has, and return the error. */
CUresult too_large(CUresult error) {
    count(TOO_LARGE);
    return error;
}

/* NVIDIA's own libraries reach undocumented parts of the driver through this. They give up when it fails. */
API cuGetExportTable(const void **table) {
    *table = NULL;
    return NOT_SUPPORTED;
}

API cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
    static void *library;
    if (library == NULL) library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    char second_version[256];
    snprintf(second_version, sizeof(second_version), "%s_v2", name);
    int wants_first = strcmp(name, "cuStreamGetCtx") == 0 && version < GREEN_CONTEXTS_VERSION;
    wants_first |= strcmp(name, "cuGetProcAddress") == 0 && version < STATUS_VERSION;
    wants_first |= strcmp(name, "cuCtxGetDevice") == 0 && version < GIVEN_CONTEXT_VERSION;
    *function = wants_first ? NULL : dlsym(library, second_version);
    if (*function == NULL) *function = dlsym(library, name);
    if (strncmp(name, "cu", 2) != 0) *function = NULL; /* dlsym finds the C library's functions too */
    if (status != NULL) *status = *function == NULL ? SYMBOL_NOT_FOUND : 0;
    return SUCCESS;
}

/* The first version has no status, and fails instead. */
API cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    cuGetProcAddress_v2(name, function, version, flags, NULL);
    return *function == NULL ? NOT_FOUND : SUCCESS;
}

static const struct {
    CUresult code;
    const char *name, *text;
} errors[] = {
    {SUCCESS, "CUDA_SUCCESS", "no error"},
    {INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {INVALID_IMAGE, "CUDA_ERROR_INVALID_IMAGE", "device kernel image is invalid"},
    {INVALID_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT", "invalid device context"},
    {FILE_NOT_FOUND, "CUDA_ERROR_FILE_NOT_FOUND", "file not found"},
    {INVALID_HANDLE, "CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"},
    {NOT_FOUND, "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    {LAUNCH_OUT_OF_RESOURCES, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "too many resources requested for launch"},
    {LAUNCH_TIMEOUT, "CUDA_ERROR_LAUNCH_TIMEOUT", "the test has reached a limit of the dry run"},
    {ALREADY_REGISTERED, "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", "the memory is already mapped"},
    {NOT_REGISTERED, "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED", "the memory is not registered"},
    {COOPERATIVE_LAUNCH_TOO_LARGE, "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE", "too many blocks in cooperative launch"},
    {NOT_SUPPORTED, "CUDA_ERROR_NOT_SUPPORTED", "a dry run does not stand in for this"},
    {-1, "CUDA_ERROR_UNKNOWN", "unknown error"},
};

static int position_of(CUresult code) {
    int at = 0;
    while (errors[at].code != code && errors[at].code != -1) at++;
    return at;
}

API cuGetErrorName(CUresult code, const char **name) { *name = errors[position_of(code)].name; return SUCCESS; }
API cuGetErrorString(CUresult code, const char **text) { *text = errors[position_of(code)].text; return SUCCESS; }
