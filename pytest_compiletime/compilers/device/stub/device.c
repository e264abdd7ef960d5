/* The one device, its one context, and its streams and events. All work is done by the time that a call returns. */
#include "stub.h"

#include <stdio.h>
#include <string.h>

#define STACK_DEPTH 64
#define FLAG_BITS 4

Device device;
const Handle the_context = &device;

static __thread Handle contexts[STACK_DEPTH];
static __thread int depth;

static CUresult check(int ordinal) { return ordinal == 0 ? SUCCESS : INVALID_DEVICE; }

DOES_NOTHING(cuInit)
DOES_NOTHING(cuProfilerStart)
DOES_NOTHING(cuProfilerStop)

API cuDriverGetVersion(int *version) { *version = device.driver_version; return SUCCESS; }
API cuDeviceGetCount(int *found) { *found = 1; return SUCCESS; }
API cuDeviceGet(int *found, int ordinal) { *found = 0; return check(ordinal); }
API cuDeviceTotalMem_v2(size_t *size, int ordinal) { *size = device.memory; return check(ordinal); }
API cuDeviceGetUuid_v2(char *uuid, int ordinal) { memcpy(uuid, "stand-in device", 16); return check(ordinal); }
API cuDeviceCanAccessPeer(int *can, int ordinal, int peer) { *can = 0; return check(ordinal | peer); }

API cuDeviceGetName(char *name, int size, int ordinal) {
    snprintf(name, size, "%s", device.name);
    return check(ordinal);
}

API cuDeviceGetPCIBusId(char *text, int size, int ordinal) {
    snprintf(text, size, "0000:00:00.0");
    return check(ordinal);
}

API cuDeviceGetAttribute(int *value, int attribute, int ordinal) {
    if (attribute < 1 || attribute >= ATTRIBUTES) return INVALID_VALUE;
    *value = device.attributes[attribute];
    return check(ordinal);
}

/* Contexts */

DOES_NOTHING(cuDevicePrimaryCtxRelease_v2)
DOES_NOTHING(cuDevicePrimaryCtxReset_v2)
DOES_NOTHING(cuDevicePrimaryCtxSetFlags_v2)
DOES_NOTHING(cuCtxSetLimit)
DOES_NOTHING(cuCtxSetCacheConfig)

API cuDevicePrimaryCtxRetain(Handle *context, int ordinal) { *context = the_context; return check(ordinal); }
API cuCtxGetCurrent(Handle *context) { *context = depth ? contexts[depth - 1] : NULL; return SUCCESS; }
API cuCtxGetApiVersion(void *context, unsigned *version) { *version = 3020; return SUCCESS; }
API cuCtxGetDevice(int *ordinal) { *ordinal = 0; return depth ? SUCCESS : INVALID_CONTEXT; }
API cuCtxGetDevice_v2(int *found, Handle context) { *found = 0; return context || depth ? SUCCESS : INVALID_CONTEXT; }
API cuCtxGetId(Handle context, unsigned long long *id) { *id = 1; return context || depth ? SUCCESS : INVALID_CONTEXT; }
API cuCtxGetLimit(size_t *value) { *value = 1024; return SUCCESS; }
API cuCtxGetStreamPriorityRange(int *least, int *greatest) { *least = *greatest = 0; return SUCCESS; }
API cuCtxSynchronize(void) { return count_wait(); }

API cuDevicePrimaryCtxGetState(int ordinal, unsigned *flags, int *active) {
    *flags = 0;
    *active = 1;
    return check(ordinal);
}

API cuCtxPushCurrent_v2(Handle context) {
    if (context == NULL || depth == STACK_DEPTH) return INVALID_VALUE;
    contexts[depth++] = context;
    return SUCCESS;
}

API cuCtxPopCurrent_v2(Handle *context) {
    if (depth == 0) return INVALID_CONTEXT;
    depth--;
    if (context != NULL) *context = contexts[depth];
    return SUCCESS;
}

API cuCtxSetCurrent(Handle context) {
    cuCtxPopCurrent_v2(NULL);
    return context == NULL ? SUCCESS : cuCtxPushCurrent_v2(context);
}

/* Streams and events. A handle is a serial number, with the flags in its lowest bits. */

static CUresult new_handle(Handle *handle, unsigned flags) {
    static uintptr_t last;
    uintptr_t number = __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
    *handle = (Handle)(number << FLAG_BITS | flags % (1 << FLAG_BITS));
    return SUCCESS;
}

DOES_NOTHING(cuStreamDestroy_v2)
DOES_NOTHING(cuStreamWaitEvent)
DOES_NOTHING(cuStreamAttachMemAsync)
DOES_NOTHING(cuThreadExchangeStreamCaptureMode)
DOES_NOTHING(cuEventDestroy_v2)
DOES_NOTHING(cuEventRecord)
DOES_NOTHING(cuEventRecordWithFlags)

API cuStreamCreate(Handle *stream, unsigned flags) { return new_handle(stream, flags); }
API cuStreamCreateWithPriority(Handle *stream, unsigned flags) { return new_handle(stream, flags); }
API cuStreamGetPriority(Handle stream, int *priority) { *priority = 0; return SUCCESS; }
API cuStreamGetId(Handle stream, unsigned long long *id) { *id = (uintptr_t)stream; return SUCCESS; }
API cuStreamGetDevice(Handle stream, int *ordinal) { *ordinal = 0; return SUCCESS; }
API cuStreamGetCtx(Handle stream, Handle *context) { *context = the_context; return SUCCESS; }
API cuStreamGetGreenCtx(Handle stream, Handle *green) { *green = NULL; return SUCCESS; }
API cuStreamIsCapturing(Handle stream, int *status) { *status = 0; return SUCCESS; }
API cuStreamSynchronize(void) { return count_wait(); }
API cuStreamQuery(void) { return count_wait(); }
API cuEventCreate(Handle *event, unsigned flags) { return new_handle(event, flags); }
API cuEventSynchronize(void) { return count_wait(); }
API cuEventQuery(void) { return count_wait(); }
API cuEventElapsedTime_v2(float *milliseconds) { *milliseconds = device.elapsed_milliseconds; return SUCCESS; }

API cuStreamGetFlags(Handle stream, unsigned *flags) {
    int is_default = (uintptr_t)stream >> FLAG_BITS == 0;
    *flags = is_default ? 0 : (uintptr_t)stream % (1 << FLAG_BITS);
    return SUCCESS;
}

API cuStreamGetCtx_v2(Handle stream, Handle *context, Handle *green) {
    if (context != NULL) *context = the_context;
    if (green != NULL) *green = NULL;
    return SUCCESS;
}

API cuStreamAddCallback(Handle stream, void (*callback)(Handle, CUresult, void *), void *data) {
    callback(stream, SUCCESS, data);
    return SUCCESS;
}

API cuLaunchHostFunc(Handle stream, void (*callback)(void *), void *data) {
    callback(data);
    return SUCCESS;
}
