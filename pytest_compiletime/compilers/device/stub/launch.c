/* Launches. Each is checked against the device's limits, as a driver would check it, and counted. Nothing runs. */
#include "stub.h"

enum { COOPERATIVE_ATTRIBUTE = 2, CLUSTER_ATTRIBUTE = 4 };
/* A multiprocessor has four parts, which share its registers equally. A warp gets them in units of 256. */
enum { PARTS = 4, REGISTER_UNIT = 256 };

typedef struct {
    int id;
    _Alignas(8) union {
        int cooperative;
        unsigned cluster[3];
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

static size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

static size_t warps_by_registers(int registers) {
    size_t per_warp = round_up((registers > 0 ? registers : 1) * device.attributes[WARP_SIZE], REGISTER_UNIT);
    return device.attributes[MAX_REGISTERS_PER_MULTIPROCESSOR] / PARTS / per_warp * PARTS;
}

int threads_by_registers(int registers) {
    size_t threads = warps_by_registers(registers) * device.attributes[WARP_SIZE];
    return least(threads, device.attributes[MAX_THREADS_PER_BLOCK]);
}

/* Return how many blocks fit onto one multiprocessor. As on a device, launch bounds play no part in that. */
static size_t blocks_per_multiprocessor(const Symbol *function, size_t threads, size_t dynamic_bytes) {
    const int *limit = device.attributes, *kernel = function->attributes;
    if (threads > (size_t)limit[MAX_THREADS_PER_BLOCK]) return 0;
    if (dynamic_bytes > (size_t)kernel[FUNCTION_MAX_DYNAMIC_SHARED]) return 0;
    size_t warps = round_up(threads, limit[WARP_SIZE]) / limit[WARP_SIZE];
    size_t most_warps = limit[MAX_THREADS_PER_MULTIPROCESSOR] / limit[WARP_SIZE];
    most_warps = least(most_warps, warps_by_registers(kernel[FUNCTION_REGISTERS]));
    size_t blocks = least(limit[MAX_BLOCKS_PER_MULTIPROCESSOR], most_warps / warps);
    size_t shared = kernel[FUNCTION_SHARED_BYTES] + dynamic_bytes + limit[RESERVED_SHARED_MEMORY_PER_BLOCK];
    size_t shared_unit = limit[COMPUTE_CAPABILITY_MAJOR] >= 8 ? 128 : 256;
    if (shared == 0) return blocks;
    return least(blocks, limit[MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] / round_up(shared, shared_unit));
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
    const Symbol *function = launch->function;
    if (function->launch_bound > 0 && threads > function->launch_bound) return too_large(INVALID_VALUE);
    if (threads > (size_t)function->attributes[FUNCTION_MAX_THREADS]) return too_large(LAUNCH_OUT_OF_RESOURCES);
    unsigned most_shared = function->attributes[FUNCTION_MAX_DYNAMIC_SHARED];
    if (launch->shared_bytes > most_shared) return too_large(INVALID_VALUE);
    size_t multiprocessors = device.attributes[MULTIPROCESSOR_COUNT];
    size_t resident = multiprocessors * blocks_per_multiprocessor(function, threads, launch->shared_bytes);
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
    if (function == NULL) return INVALID_HANDLE;
    if (threads <= 0) return INVALID_VALUE;
    *blocks = blocks_per_multiprocessor(function, threads, shared_bytes);
    return SUCCESS;
}

API cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, Symbol *function, int threads, size_t shared) {
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared);
}

API cuOccupancyAvailableDynamicSMemPerBlock(size_t *bytes, Symbol *function, int blocks, int threads) {
    if (function == NULL) return INVALID_HANDLE;
    if (blocks <= 0 || threads <= 0) return INVALID_VALUE;
    *bytes = function->attributes[FUNCTION_MAX_DYNAMIC_SHARED];
    while (*bytes > 0 && blocks_per_multiprocessor(function, threads, *bytes) < (size_t)blocks) --*bytes;
    return SUCCESS;
}

/* Multiprocessors come in pairs. How many larger clusters fit depends on which pairs a chip has lost in the factory. */
API cuOccupancyMaxActiveClusters(int *clusters, Symbol *function, const LaunchConfig *config) {
    if (function == NULL) return INVALID_HANDLE;
    size_t size = 0, threads = product(config->block);
    for (unsigned at = 0; at < config->attribute_count; at++) {
        if (config->attributes[at].id == CLUSTER_ATTRIBUTE) size = product(config->attributes[at].value.cluster);
    }
    if (size == 0 || threads == 0) return INVALID_VALUE;
    size_t blocks = blocks_per_multiprocessor(function, threads, config->shared_bytes);
    if (size > 2) return refuse("cuOccupancyMaxActiveClusters for clusters of over two blocks");
    if (blocks > 1) return refuse("cuOccupancyMaxActiveClusters for blocks that share a multiprocessor");
    *clusters = blocks * device.attributes[MULTIPROCESSOR_COUNT] / size;
    return SUCCESS;
}

/* Find the largest block among those that keep most threads resident. */
API cuOccupancyMaxPotentialBlockSize(int *blocks, int *threads, Symbol *function, size_t (*shared_for_block)(int),
                                     size_t shared, int most_threads) {
    if (function == NULL) return INVALID_HANDLE;
    int warp = device.attributes[WARP_SIZE], largest = function->attributes[FUNCTION_MAX_THREADS];
    if (most_threads > 0) largest = least(largest, most_threads);
    *blocks = *threads = 0;
    for (int whole_warps = round_up(largest, warp); whole_warps > 0; whole_warps -= warp) {
        int size = least(whole_warps, largest);
        int fitting = blocks_per_multiprocessor(function, size, shared_for_block ? shared_for_block(size) : shared);
        if (fitting * size <= *blocks * *threads) continue;
        *blocks = fitting;
        *threads = size;
    }
    *blocks *= device.attributes[MULTIPROCESSOR_COUNT];
    return SUCCESS;
}

API cuOccupancyMaxPotentialBlockSizeWithFlags(int *blocks, int *threads, Symbol *function,
                                              size_t (*shared_for_block)(int), size_t shared, int most_threads) {
    return cuOccupancyMaxPotentialBlockSize(blocks, threads, function, shared_for_block, shared, most_threads);
}

/* Only a kernel reads a tensor map. */
DOES_NOTHING(cuTensorMapEncodeTiled)
DOES_NOTHING(cuTensorMapEncodeIm2col)
DOES_NOTHING(cuTensorMapReplaceAddress)
