/* What Python sees of the stand-in driver. `_stub.pyi` describes each function. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "stub.h"

static pthread_mutex_t tables = PTHREAD_MUTEX_INITIALIZER;
static PyObject *watcher;

void lock_tables(void) { pthread_mutex_lock(&tables); }
void unlock_tables(void) { pthread_mutex_unlock(&tables); }

static PyObject *is_the_driver(PyObject *module, PyObject *unused) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    return PyBool_FromLong(library != NULL && dlsym(library, "PyInit__stub") != NULL);
}

static PyObject *describe(PyObject *module, PyObject *args) {
    const char *name;
    PyObject *attributes, *key, *value;
    Py_ssize_t position = 0;
    if (!PyArg_ParseTuple(args, "sinfO!", &name, &device.driver_version, &device.memory, &device.elapsed_milliseconds,
                          &PyDict_Type, &attributes)) {
        return NULL;
    }
    snprintf(device.name, sizeof(device.name), "%s", name);
    while (PyDict_Next(attributes, &position, &key, &value)) {
        device.attributes[PyLong_AsSize_t(key) % ATTRIBUTES] = PyLong_AsLong(value);
    }
    if (PyErr_Occurred()) return NULL;
    Py_RETURN_NONE;
}

static PyObject *share_tally(PyObject *module, PyObject *args) {
    PyObject *path;
    size_t size = TALLY_BYTES;
    if (!PyArg_ParseTuple(args, "O&LL", PyUnicode_FSConverter, &path, &limits[LAUNCHES], &limits[WAITS])) return NULL;
    int file = open(PyBytes_AS_STRING(path), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    Py_DECREF(path);
    if (file < 0) return PyErr_SetFromErrno(PyExc_OSError);
    void *shared = ftruncate(file, size) ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared == MAP_FAILED) PyErr_SetFromErrno(PyExc_OSError);
    close(file);
    if (shared == MAP_FAILED) return NULL;
    tally = shared;
    Py_RETURN_NONE;
}

static PyObject *counters(PyObject *module, PyObject *unused) {
    return PyMemoryView_FromMemory((char *)tally, COUNTERS * sizeof(int64_t), PyBUF_WRITE);
}

static PyObject *add_one(PyObject *module, PyObject *counter) {
    size_t number = PyLong_AsSize_t(counter);
    if (PyErr_Occurred()) return NULL;
    return PyBool_FromLong(count(number % COUNTERS) == SUCCESS);
}

static PyObject *add_refusal(PyObject *module, PyObject *what) {
    const char *text = PyUnicode_AsUTF8(what);
    if (text == NULL) return NULL;
    refuse(text);
    Py_RETURN_NONE;
}

static PyObject *first_refusal(PyObject *module, PyObject *unused) {
    const char *text = (const char *)&tally[COUNTERS];
    return PyUnicode_DecodeUTF8(text, strnlen(text, REFUSED_BYTES), "replace");
}

static void call_watcher(const Launch *launch) {
    const unsigned *grid = launch->grid, *block = launch->block;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(watcher, "s(III)(III)InNn", launch->function->name, grid[0], grid[1],
                                             grid[2], block[0], block[1], block[2], launch->shared_bytes,
                                             launch->stream, PyBool_FromLong(launch->cooperative), launch->parameters);
    if (result == NULL) PyErr_WriteUnraisable(watcher);
    Py_XDECREF(result);
    PyGILState_Release(state);
}

static PyObject *watch(PyObject *module, PyObject *function) {
    Py_XSETREF(watcher, Py_NewRef(function));
    launch_watcher = function == Py_None ? NULL : call_watcher;
    Py_RETURN_NONE;
}

/* An audit hook in Python would allocate for each of the many other events, and so add to every kernel's work. */
static int hear(const char *event, PyObject *arguments, void *listeners) {
    static const char *const families[] = {"open", "os.", "tempfile.", "sqlite3.connect"};
    for (size_t at = 0; at < sizeof(families) / sizeof(*families); at++) {
        if (strncmp(event, families[at], strlen(families[at])) != 0) continue;
        if (PyInterpreterState_Get() != PyInterpreterState_Main()) return 0;
        PyObject *listener = PyDict_GetItemString(listeners, event);
        if (listener == NULL) return 0;
        PyObject *result = PyObject_CallObject(listener, arguments);
        Py_XDECREF(result);
        return result == NULL ? -1 : 0;
    }
    return 0;
}

static PyObject *audit(PyObject *module, PyObject *listeners) {
    if (PySys_AddAuditHook(hear, Py_NewRef(listeners)) < 0) return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"is_the_driver", is_the_driver, METH_NOARGS, NULL},
    {"describe", describe, METH_VARARGS, NULL},
    {"share_tally", share_tally, METH_VARARGS, NULL},
    {"counters", counters, METH_NOARGS, NULL},
    {"add_one", add_one, METH_O, NULL},
    {"add_refusal", add_refusal, METH_O, NULL},
    {"first_refusal", first_refusal, METH_NOARGS, NULL},
    {"watch", watch, METH_O, NULL},
    {"audit", audit, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_stub", NULL, -1, methods};

PyMODINIT_FUNC PyInit__stub(void) {
    PyObject *module = PyModule_Create(&definition);
    /* A fork must not copy the lock while another thread holds it. */
    pthread_atfork(lock_tables, unlock_tables, unlock_tables);
#ifdef Py_GIL_DISABLED
    if (module != NULL && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0) Py_CLEAR(module);
#endif
    return module;
}
