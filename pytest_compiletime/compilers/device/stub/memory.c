/* Device memory, in host memory. It begins as zeros, so that a dry run takes the same path each time.
 *
 * Each copy is checked against the allocations, since an address that a kernel should have worked out may be anything.
 */
#include "stub.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HOST_MEMORY = 1, DEVICE_MEMORY = 2 };
enum { CONTEXT = 1, MEMORY_TYPE, DEVICE_POINTER, HOST_POINTER, IS_MANAGED = 8, ORDINAL, RANGE_START = 11, RANGE_SIZE };
enum { MEMORY_POOL = 17 };

typedef enum { DEVICE, MANAGED, PINNED, REGISTERED } Kind;
typedef struct {
    CUdeviceptr start;
    size_t size;
    Kind kind;
} Block;

static void *blocks; /* a search tree */

/* Blocks that overlap are equal, so that a search for one byte finds the block which holds it. */
static int compare(const void *left, const void *right) {
    const Block *a = left, *b = right;
    if (a->start < b->start) return b->start - a->start < a->size ? 0 : -1;
    return a->start - b->start < b->size ? 0 : 1;
}

static int find(CUdeviceptr address, Block *found) {
    Block wanted = {address, 1, DEVICE};
    lock_tables();
    Block **node = tfind(&wanted, &blocks, compare);
    if (node != NULL) *found = **node;
    unlock_tables();
    return node != NULL;
}

static CUresult add(Block block) {
    Block *copy = malloc(sizeof(Block));
    if (copy == NULL) return OUT_OF_MEMORY;
    *copy = block;
    lock_tables();
    Block **node = tsearch(copy, &blocks, compare);
    int added = node != NULL && *node == copy;
    unlock_tables();
    if (!added) free(copy);
    return added ? SUCCESS : ALREADY_REGISTERED;
}

static CUresult release(CUdeviceptr start) {
    Block wanted = {start, 1, DEVICE};
    Block *block = NULL;
    if (start == 0) return SUCCESS;
    lock_tables();
    Block **node = tfind(&wanted, &blocks, compare);
    if (node != NULL && (*node)->start == start) {
        block = *node;
        tdelete(block, &blocks, compare);
    }
    unlock_tables();
    if (block == NULL) return INVALID_VALUE;
    if (block->kind != REGISTERED) munmap((void *)block->start, block->size);
    free(block);
    return SUCCESS;
}

/* Pages cost nothing until they are written to, so a test can allocate as much as the device has. */
static CUresult allocate(CUdeviceptr *pointer, size_t size, Kind kind) {
    if (size == 0) return INVALID_VALUE;
    if (size > device.memory) return OUT_OF_MEMORY;
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return OUT_OF_MEMORY;
    *pointer = (CUdeviceptr)start;
    Block block = {*pointer, size, kind};
    /* What overlaps new pages is host memory that was freed while it was still registered. */
    while (add(block) == ALREADY_REGISTERED) {
        lock_tables();
        tdelete(&block, &blocks, compare);
        unlock_tables();
    }
    return SUCCESS;
}

/* Say whether a range may be touched. Where `on_device` is 0, it may be ordinary host memory as well. */
static int is_valid(CUdeviceptr address, size_t size, int on_device) {
    Block block;
    if (!find(address, &block)) return !on_device && address >= (CUdeviceptr)getpagesize();
    if (block.kind == REGISTERED && !on_device) return 1;
    return size <= block.size - (address - block.start);
}

static CUresult copy(CUdeviceptr to, int to_device, CUdeviceptr from, int from_device, size_t size) {
    if (size == 0) return SUCCESS;
    if (!is_valid(to, size, to_device) || !is_valid(from, size, from_device)) return INVALID_VALUE;
    memmove((void *)to, (void *)from, size);
    return to_device ? SUCCESS : count_wait();
}

/* Whole pages are given back and not written to, or an array of zeros would take up its full size. */
static void fill_with_zeros(CUdeviceptr start, size_t size) {
    Block block;
    size_t page = getpagesize();
    size_t head = (page - start % page) % page;
    if (size < head + page || !find(start, &block) || block.kind != DEVICE) {
        memset((void *)start, 0, size);
        return;
    }
    size_t pages = (size - head) / page * page;
    memset((void *)start, 0, head);
    madvise((void *)(start + head), pages, MADV_DONTNEED);
    memset((void *)(start + head + pages), 0, size - head - pages);
}

static CUresult fill(CUdeviceptr start, uint32_t value, size_t width, size_t items) {
    if (items == 0) return SUCCESS;
    if (items > device.memory || !is_valid(start, width * items, 1)) return INVALID_VALUE;
    if (value == 0) {
        fill_with_zeros(start, width * items);
        return SUCCESS;
    }
    for (size_t item = 0; item < items; item++) memcpy((void *)(start + item * width), &value, width);
    return SUCCESS;
}

DOES_NOTHING(cuMemAdvise_v2)
DOES_NOTHING(cuMemPrefetchAsync_v2)

API cuMemAlloc_v2(CUdeviceptr *pointer, size_t size) { return allocate(pointer, size, DEVICE); }
API cuMemAllocAsync(CUdeviceptr *pointer, size_t size) { return allocate(pointer, size, DEVICE); }
API cuMemAllocManaged(CUdeviceptr *pointer, size_t size) { return allocate(pointer, size, MANAGED); }
API cuMemAllocHost_v2(CUdeviceptr *pointer, size_t size) { return allocate(pointer, size ? size : 1, PINNED); }
API cuMemHostAlloc(CUdeviceptr *pointer, size_t size) { return cuMemAllocHost_v2(pointer, size); }
API cuMemFree_v2(CUdeviceptr pointer) { return release(pointer); }
API cuMemFreeAsync(CUdeviceptr pointer) { return release(pointer); }
API cuMemFreeHost(CUdeviceptr pointer) { return release(pointer); }
API cuMemHostUnregister(CUdeviceptr pointer) { return release(pointer) == SUCCESS ? SUCCESS : NOT_REGISTERED; }
API cuMemGetInfo_v2(size_t *unused, size_t *total) { *unused = *total = device.memory; return SUCCESS; }

/* The device's own pool, which libraries use once they see that it has one. It keeps no memory back. */

enum { RELEASE_THRESHOLD = 4 };
static uint64_t release_threshold;

DOES_NOTHING(cuMemPoolTrimTo)

API cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t size) { return allocate(pointer, size, DEVICE); }
API cuDeviceGetMemPool(Handle *pool) { *pool = &release_threshold; return SUCCESS; }
API cuDeviceGetDefaultMemPool(Handle *pool) { return cuDeviceGetMemPool(pool); }

API cuMemPoolGetAttribute(Handle pool, int attribute, uint64_t *value) {
    if (attribute != RELEASE_THRESHOLD) return refuse("this attribute of cuMemPoolGetAttribute");
    *value = release_threshold;
    return SUCCESS;
}

API cuMemPoolSetAttribute(Handle pool, int attribute, const uint64_t *value) {
    if (attribute != RELEASE_THRESHOLD) return refuse("this attribute of cuMemPoolSetAttribute");
    release_threshold = *value;
    return SUCCESS;
}

API cuMemHostRegister_v2(CUdeviceptr start, size_t size) {
    if (start == 0 || size == 0) return INVALID_VALUE;
    return add((Block){start, size, REGISTERED});
}

API cuMemHostGetDevicePointer_v2(CUdeviceptr *pointer, CUdeviceptr host) {
    *pointer = host;
    return is_valid(host, 0, 1) ? SUCCESS : INVALID_VALUE;
}

API cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size, CUdeviceptr pointer) {
    Block block;
    if (!find(pointer, &block)) return NOT_FOUND;
    if (start != NULL) *start = block.start;
    if (size != NULL) *size = block.size;
    return SUCCESS;
}

API cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) { return copy(to, 0, from, 0, size); }
API cuMemcpyHtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) { return copy(to, 1, from, 0, size); }
API cuMemcpyDtoH_v2(CUdeviceptr to, CUdeviceptr from, size_t size) { return copy(to, 0, from, 1, size); }
API cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) { return copy(to, 1, from, 1, size); }
API cuMemsetD8_v2(CUdeviceptr start, uint8_t value, size_t items) { return fill(start, value, 1, items); }
API cuMemsetD16_v2(CUdeviceptr start, uint16_t value, size_t items) { return fill(start, value, 2, items); }
API cuMemsetD32_v2(CUdeviceptr start, uint32_t value, size_t items) { return fill(start, value, 4, items); }

/* These take a stream as one more argument, which changes nothing here. */
#define SAME_AS(name, original) \
    extern __typeof__(original) name __attribute__((alias(#original), visibility("default")));
SAME_AS(cuMemcpyAsync, cuMemcpy)
SAME_AS(cuMemcpyHtoDAsync_v2, cuMemcpyHtoD_v2)
SAME_AS(cuMemcpyDtoHAsync_v2, cuMemcpyDtoH_v2)
SAME_AS(cuMemcpyDtoDAsync_v2, cuMemcpyDtoD_v2)
SAME_AS(cuMemsetD8Async, cuMemsetD8_v2)
SAME_AS(cuMemsetD16Async, cuMemsetD16_v2)
SAME_AS(cuMemsetD32Async, cuMemsetD32_v2)

static CUresult describe(void *value, int attribute, CUdeviceptr pointer, const Block *block) {
    int known = block->size > 0;
    int on_host = block->kind == PINNED || block->kind == REGISTERED;
    switch (attribute) {
        case CONTEXT: *(Handle *)value = known ? the_context : NULL; break;
        case MEMORY_TYPE: *(unsigned *)value = !known ? 0 : on_host ? HOST_MEMORY : DEVICE_MEMORY; break;
        case DEVICE_POINTER: *(CUdeviceptr *)value = known ? pointer : 0; break;
        case HOST_POINTER: *(CUdeviceptr *)value = block->kind == DEVICE ? 0 : pointer; break;
        case IS_MANAGED: *(char *)value = block->kind == MANAGED; break;
        case ORDINAL: *(int *)value = known ? 0 : -2; break;
        case RANGE_START: *(CUdeviceptr *)value = block->start; break;
        case RANGE_SIZE: *(size_t *)value = block->size; break;
        case MEMORY_POOL: *(Handle *)value = NULL; break;
        default: return refuse("this attribute of cuPointerGetAttribute");
    }
    return SUCCESS;
}

API cuPointerGetAttribute(void *value, int attribute, CUdeviceptr pointer) {
    Block block;
    if (!find(pointer, &block)) return INVALID_VALUE;
    return describe(value, attribute, pointer, &block);
}

/* Unlike the function above, this one accepts a pointer that it does not know. */
API cuPointerGetAttributes(unsigned number, int *attributes, void **values, CUdeviceptr pointer) {
    Block block = {0, 0, DEVICE};
    CUresult result = SUCCESS;
    find(pointer, &block);
    for (unsigned at = 0; at < number && result == SUCCESS; at++) {
        result = describe(values[at], attributes[at], pointer, &block);
    }
    return result;
}
