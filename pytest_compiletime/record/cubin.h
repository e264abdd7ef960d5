/* Reads a cubin, the ELF file that NVIDIA's compilers make. The recorder and the stand-in driver both use this. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* A kernel, a device function or a variable. Only a kernel has the fields after `is_kernel`. */
typedef struct {
    const char *name;
    size_t size;
    int is_kernel;
    uint32_t registers;
    uint32_t stack_bytes;    /* of one thread: spilled registers, local arrays and the frames of calls */
    uint32_t shared_bytes;   /* static, and from sm_90 on with the part that the system keeps for itself */
    uint32_t constant_bytes; /* of the whole cubin */
    uint32_t most_threads;   /* by its launch bounds, or 0 */
} CubinSymbol;

/* Call `visit` with each symbol, and return 0 if this is no cubin. Nothing past `size` bytes is read. */
int read_cubin(const char *cubin, size_t size, void (*visit)(const CubinSymbol *, void *), void *context);
