/* Counts Python allocations per thread, by wrapping the MEM and OBJ allocators. On request it counts calls instead. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stddef.h>

#if defined(_MSC_VER)
#define PER_THREAD __declspec(thread)
#elif defined(__GLIBC__)
/* The default model calls into the loader on each access. Only glibc keeps spare room for this one. */
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#else
#define PER_THREAD __thread
#endif

#if defined(_MSC_VER)
#include <intrin.h>
#define EXCHANGE(place, pointer) _InterlockedExchangePointer(place, pointer)
#else
#define EXCHANGE(place, pointer) __atomic_exchange_n(place, pointer, __ATOMIC_ACQ_REL)
#endif

static PER_THREAD unsigned long long allocations, calls;
static int counting_calls;
#define COUNT (*(counting_calls ? &calls : &allocations))
/* While above zero, the thread's count stands at `held`. */
static PER_THREAD unsigned int holds;
static PER_THREAD unsigned long long held;

static PyMemAllocatorEx mem_below, obj_below;
static int installed;

/* `ctx` is the wrapped allocator's own, so its `free` is used as it is. */
#define COUNTING(name, below)                                           \
    static void *name##_malloc(void *ctx, size_t size) {                \
        allocations++;                                                  \
        return below.malloc(ctx, size);                                 \
    }                                                                   \
    static void *name##_calloc(void *ctx, size_t count, size_t size) {  \
        allocations++;                                                  \
        return below.calloc(ctx, count, size);                          \
    }
COUNTING(mem, mem_below)
COUNTING(obj, obj_below)

/* CPython keeps its frames in chunks. It maps one whenever a call crosses the end of the last, and unmaps it on return.
 * A hot call that happens to lie on that edge pays two system calls and a page fault each time, so a compilation's time
 * would depend on how deep its caller is. Keeping a few freed chunks removes that. The slots are only ever exchanged,
 * which needs no lock and is safe across a fork. */
#define CHUNK_SIZE (16 * 1024)
#define SPARE_CHUNKS 16 /* enough for a stack that swings by the default recursion limit */
static void *spare_chunks[SPARE_CHUNKS];
static PyObjectArenaAllocator arena_below;

static void *arena_alloc(void *ctx, size_t size) {
    for (int i = 0; size == CHUNK_SIZE && i < SPARE_CHUNKS; i++) {
        void *chunk = EXCHANGE(&spare_chunks[i], NULL);
        if (chunk != NULL) return chunk;
    }
    return arena_below.alloc(ctx, size);
}

static void arena_free(void *ctx, void *chunk, size_t size) {
    for (int i = 0; size == CHUNK_SIZE && i < SPARE_CHUNKS; i++) {
        chunk = EXCHANGE(&spare_chunks[i], chunk);
        if (chunk == NULL) return;
    }
    arena_below.free(ctx, chunk, size);
}

static PyObject *install(PyObject *module, PyObject *unused) {
    /* A second wrapper would call itself. None is ever removed: another may sit on top of it. */
    if (!installed) {
        installed = 1;
        PyMem_GetAllocator(PYMEM_DOMAIN_MEM, &mem_below);
        PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &obj_below);
        PyMemAllocatorEx mem = mem_below, obj = obj_below;
        mem.malloc = mem_malloc;
        mem.calloc = mem_calloc;
        obj.malloc = obj_malloc;
        obj.calloc = obj_calloc;
        PyMem_SetAllocator(PYMEM_DOMAIN_MEM, &mem);
        PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &obj);

        PyObject_GetArenaAllocator(&arena_below);
        PyObjectArenaAllocator arena = {arena_below.ctx, arena_alloc, arena_free};
        PyObject_SetArenaAllocator(&arena);
    }
    Py_RETURN_NONE;
}

static int on_event(PyObject *unused, PyFrameObject *frame, int event, PyObject *argument) {
    if (event == PyTrace_CALL || event == PyTrace_C_CALL) calls++;
    return 0;
}

/* This is also what sys.getprofile() returns. Set as a Python profile function, as in a new thread or by code that
 * restores the one it found, it puts the C one in its own place. */
static PyObject *profile_thread(PyObject *module, PyObject *ignored) {
    PyObject *itself = PyObject_GetAttrString(module, "profile_thread");
    if (itself == NULL) return NULL;
    PyEval_SetProfile(on_event, itself);
    Py_DECREF(itself);
    Py_RETURN_NONE;
}

static PyObject *count_calls(PyObject *module, PyObject *unused) {
    if (!counting_calls) calls = allocations; /* so that this thread's count does not go back */
    counting_calls = 1;
#if PY_VERSION_HEX >= 0x030C0000
    PyObject *profiler = PyObject_GetAttrString(module, "profile_thread");
    if (profiler == NULL) return NULL;
    PyEval_SetProfileAllThreads(on_event, profiler);
    Py_DECREF(profiler);
    Py_RETURN_NONE;
#else
    return profile_thread(module, NULL);
#endif
}

static PyObject *count(PyObject *module, PyObject *unused) {
    return PyLong_FromUnsignedLongLong(holds ? held : COUNT);
}

static PyObject *alive(PyObject *module, PyObject *unused) {
    if (counting_calls) return PyBool_FromLong(PyThreadState_Get()->c_profilefunc == on_event);
    unsigned long long before = allocations;
    PyObject_Free(PyObject_Malloc(1));
    int moved = allocations != before;
    allocations = before;
    return PyBool_FromLong(moved);
}

/* uncounted(fn): calls fn with the count held. In C, so that it adds no frame and allocates nothing. */
typedef struct {
    PyObject_HEAD
    PyObject *fn;
    vectorcallfunc call;
} Uncounted;

static PyObject *uncounted_call(PyObject *self, PyObject *const *args, size_t n, PyObject *names) {
    if (holds++ == 0) held = COUNT;
    PyObject *result = PyObject_Vectorcall(((Uncounted *)self)->fn, args, n, names);
    if (--holds == 0) COUNT = held;
    return result;
}

static PyObject *uncounted_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    PyObject *fn;
    if (!PyArg_ParseTuple(args, "O", &fn)) return NULL;
    Uncounted *self = (Uncounted *)type->tp_alloc(type, 0);
    if (self == NULL) return NULL;
    self->fn = Py_NewRef(fn);
    self->call = uncounted_call;
    return (PyObject *)self;
}

static void uncounted_dealloc(PyObject *self) {
    Py_XDECREF(((Uncounted *)self)->fn);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *uncounted_bind(PyObject *self, PyObject *instance, PyObject *type) {
    return instance == NULL ? Py_NewRef(self) : PyMethod_New(self, instance);
}

static PyObject *uncounted_getattr(PyObject *self, PyObject *name) {
    return PyObject_GetAttr(((Uncounted *)self)->fn, name);
}

static PyTypeObject UncountedType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "_counter.uncounted",
    .tp_basicsize = sizeof(Uncounted),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_vectorcall_offset = offsetof(Uncounted, call),
    .tp_call = PyVectorcall_Call,
    .tp_new = uncounted_new,
    .tp_dealloc = uncounted_dealloc,
    .tp_descr_get = uncounted_bind,
    .tp_getattro = uncounted_getattr,
};

static PyObject *profiled(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(PyThreadState_Get()->c_profilefunc != NULL);
}

static PyMethodDef methods[] = {
    {"install", install, METH_NOARGS, "Start counting. Safe to repeat."},
    {"count", count, METH_NOARGS, "This thread's allocations, or calls, so far."},
    {"alive", alive, METH_NOARGS, "Whether this thread's allocations, or calls, still reach the counter."},
    {"count_calls", count_calls, METH_NOARGS, "Count calls in place of allocations from now on."},
    {"profiled", profiled, METH_NOARGS, "Say whether this thread has a profiler, even one that sys.getprofile hides."},
    {"profile_thread", profile_thread, METH_VARARGS, "Have this thread's calls reach the counter."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_counter", NULL, -1, methods};

PyMODINIT_FUNC PyInit__counter(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module != NULL && PyModule_AddType(module, &UncountedType) < 0) Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    /* All counts are per thread. Without this, importing the module would switch the GIL back on. */
    if (module != NULL && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0) Py_CLEAR(module);
#endif
    return module;
}
