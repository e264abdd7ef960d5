/* Sends the calls that CuPy's compiled modules make of each other to Python functions. `_relay.pyi` describes each.
 *
 * A ctypes callback would not do, since it swallows exceptions. All the parameters are integers or pointers, which the
 * supported systems pass in the same places whatever their width, so one kind of C function serves for every signature.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <link.h>

#define MOST_PARAMETERS 8
#define PARAMETERS intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f, intptr_t g, intptr_t h
#define ARGUMENTS (intptr_t[]){a, b, c, d, e, f, g, h}

/* The kinds are i for int, u for unsigned int, p for a whole word, f for float and O for a Python object. */
typedef struct {
    PyObject *function;
    char parameters[MOST_PARAMETERS + 1];
    int result;
} Route;

static PyObject *to_python(char kind, intptr_t word) {
    if (kind == 'O') return Py_NewRef((PyObject *)word);
    if (kind == 'i') return PyLong_FromLong((int)word);
    if (kind == 'u') return PyLong_FromUnsignedLong((unsigned)word);
    return PyLong_FromSize_t(word);
}

static PyObject *call(const Route *route, const intptr_t *words) {
    /* CuPy frees its memory while Python shuts down, when our modules may be gone. */
    if (!Py_IsInitialized()) return PyLong_FromLong(0);
    PyObject *arguments = PyTuple_New(strlen(route->parameters));
    if (arguments == NULL) return NULL;
    for (int at = 0; route->parameters[at] != '\0'; at++) {
        PyTuple_SET_ITEM(arguments, at, to_python(route->parameters[at], words[at]));
    }
    PyObject *result = PyErr_Occurred() ? NULL : PyObject_Call(route->function, arguments, NULL);
    Py_DECREF(arguments);
    return result;
}

/* CuPy looks for an exception after -1 from a function that returns int, and after 0 from the others. */
static intptr_t relay(const Route *route, const intptr_t *words) {
    PyObject *result = call(route, words);
    if (route->result == 'O') return (intptr_t)result;
    intptr_t number = result == NULL ? -1 : PyLong_AsSsize_t(result);
    Py_XDECREF(result);
    return PyErr_Occurred() && route->result != 'i' ? 0 : number;
}

static float relay_float(const Route *route, const intptr_t *words) {
    PyObject *result = call(route, words);
    float number = result == NULL ? -1 : PyFloat_AsDouble(result);
    Py_XDECREF(result);
    return PyErr_Occurred() ? 0 : number;
}

/* A C function cannot carry data, so each route has functions of its own. They are numbered in octal. */
#define EIGHT(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
#define SIXTY_FOUR(each, n) EIGHT(each, n##0) EIGHT(each, n##1) EIGHT(each, n##2) EIGHT(each, n##3) \
                            EIGHT(each, n##4) EIGHT(each, n##5) EIGHT(each, n##6) EIGHT(each, n##7)
#define ALL(each) SIXTY_FOUR(each, 00) SIXTY_FOUR(each, 01) SIXTY_FOUR(each, 02)
#define ROUTES 192

static Route routes[ROUTES];
static int used;

#define DEFINE(n) \
    static intptr_t word_##n(PARAMETERS) { return relay(&routes[n], ARGUMENTS); } \
    static float float_##n(PARAMETERS) { return relay_float(&routes[n], ARGUMENTS); }
#define ADDRESSES(n) {(void *)word_##n, (void *)float_##n},
ALL(DEFINE)
static void *const entries[ROUTES][2] = {ALL(ADDRESSES)};

static PyObject *make(PyObject *module, PyObject *args) {
    PyObject *function;
    const char *parameters;
    int result;
    if (!PyArg_ParseTuple(args, "OsC", &function, &parameters, &result)) return NULL;
    if (used == ROUTES) return PyErr_Format(PyExc_ValueError, "there are more than %d functions", ROUTES);
    Route *route = &routes[used];
    route->function = Py_NewRef(function);
    snprintf(route->parameters, sizeof(route->parameters), "%s", parameters);
    route->result = result;
    return PyLong_FromVoidPtr(entries[used++][result == 'f']);
}

static PyObject *read_capsule(PyObject *module, PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    void *address = name == NULL ? NULL : PyCapsule_GetPointer(capsule, name);
    if (address == NULL) return PyErr_Format(PyExc_ValueError, "%R is no function of a Cython module", capsule);
    return Py_BuildValue("sN", name, PyLong_FromVoidPtr(address));
}

static PyObject *write_capsule(PyObject *module, PyObject *args) {
    PyObject *capsule;
    Py_ssize_t address;
    if (!PyArg_ParseTuple(args, "On", &capsule, &address)) return NULL;
    if (PyCapsule_SetPointer(capsule, (void *)address)) return NULL;
    Py_RETURN_NONE;
}

typedef struct {
    const char *path;
    uintptr_t old[ROUTES], new[ROUTES], lowest, highest;
    int changes, found;
} Rewrite;

/* Cython keeps what it has imported in variables that begin as zero. Those lie past the end of the file's own data. */
static int rewrite_library(struct dl_phdr_info *library, size_t size, void *data) {
    Rewrite *job = data;
    if (strcmp(library->dlpi_name, job->path) != 0) return 0;
    for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++) {
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_W)) continue;
        uintptr_t start = library->dlpi_addr + part->p_vaddr;
        uintptr_t *word = (uintptr_t *)((start + part->p_filesz + 7) / 8 * 8);
        for (; word + 1 <= (uintptr_t *)(start + part->p_memsz); word++) {
            if (*word < job->lowest || *word > job->highest) continue;
            for (int at = 0; at < job->changes; at++) {
                if (*word != job->old[at]) continue;
                *word = job->new[at];
                job->found++;
            }
        }
    }
    return 1;
}

static PyObject *rewrite(PyObject *module, PyObject *args) {
    Rewrite job = {.lowest = UINTPTR_MAX};
    PyObject *path, *changes, *old, *new;
    Py_ssize_t position = 0;
    if (!PyArg_ParseTuple(args, "O&O!", PyUnicode_FSConverter, &path, &PyDict_Type, &changes)) return NULL;
    job.path = PyBytes_AS_STRING(path);
    while (job.changes < ROUTES && PyDict_Next(changes, &position, &old, &new)) {
        uintptr_t address = job.old[job.changes] = PyLong_AsSize_t(old);
        job.new[job.changes++] = PyLong_AsSize_t(new);
        if (address < job.lowest) job.lowest = address;
        if (address > job.highest) job.highest = address;
    }
    if (!PyErr_Occurred()) dl_iterate_phdr(rewrite_library, &job);
    Py_DECREF(path);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(job.found);
}

/* The types whose calls are watched. No Python frame is on the stack during the real call, so its warnings and
 * tracebacks still point at the caller. */
#define MOST_WATCHED 8
static struct {
    PyTypeObject *type;
    ternaryfunc real_call;
    PyObject *watcher;
} watched[MOST_WATCHED];
static int watched_count;

static PyObject *watched_call(PyObject *self, PyObject *args, PyObject *kwargs) {
    int at = 0;
    while (!PyObject_TypeCheck(self, watched[at].type)) at++;
    if (!Py_IsInitialized()) return watched[at].real_call(self, args, kwargs);
    PyObject *finish = PyObject_CallOneArg(watched[at].watcher, self);
    if (finish == NULL) return NULL;
    PyObject *result = watched[at].real_call(self, args, kwargs);
    if (result != NULL && finish != Py_None) {
        PyObject *ignored = PyObject_CallFunctionObjArgs(finish, result, args, kwargs ? kwargs : Py_None, NULL);
        if (ignored == NULL) Py_CLEAR(result);
        Py_XDECREF(ignored);
    }
    Py_DECREF(finish);
    return result;
}

static PyObject *watch_calls(PyObject *module, PyObject *args) {
    PyTypeObject *type;
    PyObject *watcher;
    if (!PyArg_ParseTuple(args, "O!O", &PyType_Type, &type, &watcher)) return NULL;
    if (type->tp_call == NULL || type->tp_call == watched_call || watched_count == MOST_WATCHED) {
        return PyErr_Format(PyExc_ValueError, "the calls of %R cannot be watched", type);
    }
    watched[watched_count].type = (PyTypeObject *)Py_NewRef((PyObject *)type);
    watched[watched_count].real_call = type->tp_call;
    watched[watched_count++].watcher = Py_NewRef(watcher);
    type->tp_call = watched_call;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"make", make, METH_VARARGS, NULL},
    {"read_capsule", read_capsule, METH_O, NULL},
    {"write_capsule", write_capsule, METH_VARARGS, NULL},
    {"rewrite", rewrite, METH_VARARGS, NULL},
    {"watch_calls", watch_calls, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_relay", NULL, -1, methods};

PyMODINIT_FUNC PyInit__relay(void) {
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    /* Routes are made while CuPy is being imported, under the lock of that import. */
    if (module != NULL && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0) Py_CLEAR(module);
#endif
    return module;
}
