/* Launches. Each is checked against the device's limits, as a driver would check it, and counted. Nothing runs. */
#include "stub.h"

enum { COOPERATIVE_ATTRIBUTE = 2 };

typedef struct {
    int id;
    _Alignas(8) union {
        int cooperative;
        char padding[64];
    } value;
} LaunchAttribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    Handle stream;
    LaunchAttribute *attributes;
    unsigned attribute_count;
} LaunchConfig;

void (*launch_watcher)(const Launch *);

static size_t least(size_t a, size_t b) { return a < b ? a : b; }
static size_t product(const unsigned sizes[3]) { return (size_t)sizes[0] * sizes[1] * sizes[2]; }

static size_t blocks_per_multiprocessor(size_t threads, size_t shared_bytes) {
    size_t blocks = device.attributes[MAX_BLOCKS_PER_MULTIPROCESSOR];
    if (threads > 0) blocks = least(blocks, device.attributes[MAX_THREADS_PER_MULTIPROCESSOR] / threads);
    size_t all_shared = device.attributes[MAX_SHARED_MEMORY_PER_MULTIPROCESSOR];
    if (shared_bytes > 0) blocks = least(blocks, all_shared / shared_bytes);
    return blocks;
}

static CUresult check(const Launch *launch) {
    if (launch->function == NULL) return INVALID_HANDLE;
    for (int axis = 0; axis < 3; axis++) {
        if (launch->grid[axis] == 0 || launch->block[axis] == 0) return INVALID_VALUE;
        if (launch->grid[axis] > (unsigned)device.attributes[MAX_GRID_DIM_X + axis]) return INVALID_VALUE;
        if (launch->block[axis] > (unsigned)device.attributes[MAX_BLOCK_DIM_X + axis]) return INVALID_VALUE;
    }
    size_t threads = product(launch->block);
    if (threads > (size_t)device.attributes[MAX_THREADS_PER_BLOCK]) return INVALID_VALUE;
    unsigned most_shared = launch->function->attributes[FUNCTION_MAX_DYNAMIC_SHARED];
    if (launch->shared_bytes > most_shared) return INVALID_VALUE;
    size_t multiprocessors = device.attributes[MULTIPROCESSOR_COUNT];
    size_t resident = multiprocessors * blocks_per_multiprocessor(threads, launch->shared_bytes);
    if (launch->cooperative && product(launch->grid) > resident) return COOPERATIVE_LAUNCH_TOO_LARGE;
    return SUCCESS;
}

static CUresult accept(Launch launch) {
    CUresult result = check(&launch);
    if (result != SUCCESS) return result;
    if (launch_watcher != NULL) launch_watcher(&launch);
    return count(LAUNCHES);
}

API cuLaunchKernel(Symbol *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared_bytes, Handle stream, void **parameters) {
    return accept((Launch){function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, stream, 0, parameters});
}

API cuLaunchCooperativeKernel(Symbol *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                              unsigned bz, unsigned shared_bytes, Handle stream, void **parameters) {
    return accept((Launch){function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, stream, 1, parameters});
}

API cuLaunchKernelEx(const LaunchConfig *config, Symbol *function, void **parameters) {
    Launch launch = {function, {0}, {0}, config->shared_bytes, config->stream, 0, parameters};
    for (int axis = 0; axis < 3; axis++) {
        launch.grid[axis] = config->grid[axis];
        launch.block[axis] = config->block[axis];
    }
    for (unsigned at = 0; at < config->attribute_count; at++) {
        const LaunchAttribute *attribute = &config->attributes[at];
        if (attribute->id == COOPERATIVE_ATTRIBUTE) launch.cooperative = attribute->value.cooperative != 0;
    }
    return accept(launch);
}

API cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Symbol *function, int threads, size_t shared_bytes) {
    *blocks = blocks_per_multiprocessor(threads, shared_bytes);
    return SUCCESS;
}

API cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, Symbol *function, int threads, size_t shared) {
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared);
}

API cuOccupancyMaxPotentialBlockSize(int *blocks, int *threads, Symbol *function, void *shared_for_block, size_t shared,
                                     int most_threads) {
    *threads = device.attributes[MAX_THREADS_PER_BLOCK];
    if (most_threads > 0) *threads = least(*threads, most_threads);
    *blocks = blocks_per_multiprocessor(*threads, shared) * device.attributes[MULTIPROCESSOR_COUNT];
    return SUCCESS;
}

API cuOccupancyMaxPotentialBlockSizeWithFlags(int *blocks, int *threads, Symbol *function, void *shared_for_block,
                                              size_t shared, int most_threads) {
    return cuOccupancyMaxPotentialBlockSize(blocks, threads, function, shared_for_block, shared, most_threads);
}
