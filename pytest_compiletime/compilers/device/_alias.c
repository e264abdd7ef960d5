/* A library that is linked under the driver's other name, libcuda.so, so that native code finds no real driver there.
 * Such code asks cuGetProcAddress for all other functions, and gets those of the stand-in, which is loaded first. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <stdint.h>

#define STAND_IN(name) ((__typeof__(name) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), #name))

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    return STAND_IN(cuGetProcAddress)(name, function, version, flags);
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
    return STAND_IN(cuGetProcAddress_v2)(name, function, version, flags, status);
}
