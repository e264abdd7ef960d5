/* The cubin reader for Python. It is apart from the stand-in driver, which must not be loaded beside a real one. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "cubin.h"

static void add_kernel(const CubinSymbol *symbol, void *list) {
    if (!symbol->is_kernel || PyErr_Occurred()) return;
    PyObject *name = PyUnicode_DecodeUTF8(symbol->name, strlen(symbol->name), "replace");
    PyObject *row = Py_BuildValue("NIIIK", name, symbol->registers, symbol->stack_bytes, symbol->shared_bytes,
                                  (unsigned long long)symbol->size);
    if (row != NULL) PyList_Append(list, row);
    Py_XDECREF(row);
}

static PyObject *kernels(PyObject *module, PyObject *cubin) {
    Py_buffer view;
    if (PyObject_GetBuffer(cubin, &view, PyBUF_SIMPLE) < 0) return NULL;
    PyObject *list = PyList_New(0);
    if (list != NULL) read_cubin(view.buf, view.len, add_kernel, list);
    PyBuffer_Release(&view);
    if (PyErr_Occurred()) Py_CLEAR(list);
    return list;
}

static PyMethodDef methods[] = {{"kernels", kernels, METH_O, NULL}, {NULL, NULL, 0, NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_cubin", NULL, -1, methods};

PyMODINIT_FUNC PyInit__cubin(void) {
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module != NULL && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0) Py_CLEAR(module);
#endif
    return module;
}
