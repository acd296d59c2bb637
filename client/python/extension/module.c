/* The module: its types and functions, and the library's names and sizes. */
#include "buffer.h"
#include "call.h"
#include "connection.h"
#include "dlpack.h"
#include "errors.h"
#include "future.h"
#include "holds.h"
#include "local.h"
#include "proto/formats.h"
#include "shortcut.h"

static int as_reduction(PyObject *object, void *op) {
    const char *name;
    return as_text(object, &name) && succeeded(gpujob_parse_op(name, GPUJOB_REDUCE, op));
}

static PyObject *parse_type(PyObject *Py_UNUSED(module), PyObject *object) {
    const char *name;
    gpujob_type type;
    if (!as_text(object, &name) || !succeeded(gpujob_parse_type(name, &type)))
        return NULL;
    return PyLong_FromLong(type);
}

static PyObject *result_type(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gpujob_op op;
    int type;
    if (!PyArg_ParseTuple(arguments, "O&i", as_reduction, &op, &type))
        return NULL;
    return PyLong_FromLong(gpujob_result_type(op, type));
}

static PyObject *joint_type(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int a, b;
    return PyArg_ParseTuple(arguments, "ii", &a, &b) ? PyLong_FromLong(gpujob_joint_type(a, b))
                                                     : NULL;
}

static PyObject *state_size(PyObject *Py_UNUSED(module), PyObject *name) {
    gpujob_op op;
    return as_reduction(name, &op) ? PyLong_FromSize_t(gpujob_state_size(op)) : NULL;
}

static bool add_arrays_within(PyObject *found, PyObject *object, int depth) {
    if (PyLong_Check(object) || PyFloat_Check(object))
        return true;
    if (!PyList_Check(object) && !PyTuple_Check(object))
        return PyArray_IsScalar(object, Generic) || PyList_Append(found, object) == 0;
    if (depth > 2 * GPUJOB_MAX_RANK)
        return raise_invalid("the list is nested too deeply to be an array");
    OWNED PyObject *items = PySequence_Tuple(object);
    for (Py_ssize_t i = 0; items && i < PyTuple_Size(items); i++)
        if (!add_arrays_within(found, PyTuple_GetItem(items, i), depth + 1))
            return false;
    return items;
}

/* Whatever in a nested list is neither a list nor a number. */
static PyObject *arrays_within(PyObject *Py_UNUSED(module), PyObject *list) {
    OWNED PyObject *found = PyList_New(0);
    return found && add_arrays_within(found, list, 0) ? Py_NewRef(found) : NULL;
}

static PyObject *bounds_function(PyObject *Py_UNUSED(module), PyObject *array) {
    struct wide_range bounds = bounds_of(array);
    return Py_BuildValue("KK", (uint64_t)bounds.begin, (uint64_t)bounds.end);
}

static PyObject *mapping_start_function(PyObject *Py_UNUSED(module), PyObject *array) {
    return PyLong_FromUnsignedLongLong(mapping_start(array));
}

/* become_worker(one thread) */
static PyObject *become_worker(PyObject *Py_UNUSED(module), PyObject *one_thread) {
    core.is_worker = true;
    core.one_thread = one_thread == Py_True;
    return Py_NewRef(Py_None);
}

/* after_fork(in the child) */
static PyObject *after_fork(PyObject *Py_UNUSED(module), PyObject *in_child) {
    local_resume(in_child == Py_True);
    if (in_child == Py_True)
        holds_forget();
    return Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"run", FASTCALL(call_run), NULL},
    {"submit", FASTCALL(call_submit), NULL},
    {"has_shortcut", shortcut_register, METH_O, NULL},
    {"planning_for", call_planning_for, METH_NOARGS, NULL},
    {"parse_type", parse_type, METH_O, NULL},
    {"result_type", result_type, METH_VARARGS, NULL},
    {"joint_type", joint_type, METH_VARARGS, NULL},
    {"state_size", state_size, METH_O, NULL},
    {"arrays_within", arrays_within, METH_O, NULL},
    {"survey", survey, METH_O, NULL},
    {"bounds_of", bounds_function, METH_O, NULL},
    {"mapping_start", mapping_start_function, METH_O, NULL},
    {"dlpack_relabel", dlpack_relabel, METH_VARARGS, NULL},
    {"dlpack_import", dlpack_import, METH_O, NULL},
    {"become_worker", become_worker, METH_O, NULL},
    {"before_fork", local_pause, METH_NOARGS, NULL},
    {"after_fork", after_fork, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

static bool add_dict(PyObject *module, const char *name, PyObject **dict) {
    *dict = PyDict_New();
    return PyModule_AddObjectRef(module, name, *dict) == 0;
}

#define AS_PAIR(...) "si"
#define AS_TYPE_SIZE(id, name, bytes, ...) , name, bytes
#define AS_KIND_NUMBER(id, name) , name, KIND_##id
#define AS_ROW(...) "s(sizi)"
#define AS_LAYOUT(id, name, codes, code_type, scales, scale_type, block)                           \
    , name, gpujob_type_name((int)(code_type)), codes_in_byte(FORMAT_##id),                        \
        (scale_type) ? gpujob_type_name((int)(scale_type)) : NULL, block

static bool add_constants(PyObject *module) {
    OWNED PyObject *sizes = Py_BuildValue("{" TYPES(AS_PAIR) "}" TYPES(AS_TYPE_SIZE));
    OWNED PyObject *kinds = Py_BuildValue("{" KINDS(AS_PAIR) "}" KINDS(AS_KIND_NUMBER));
    OWNED PyObject *formats = Py_BuildValue("{" BLOCK_FORMATS(AS_ROW) "}" BLOCK_FORMATS(AS_LAYOUT));
    return PyModule_AddObjectRef(module, "TYPE_SIZES", sizes) == 0 &&
           PyModule_AddObjectRef(module, "BLOCK_FORMATS", formats) == 0 &&
           PyModule_AddObjectRef(module, "KINDS", kinds) == 0 &&
           PyModule_AddIntConstant(module, "COPY", KIND_COPY) == 0 &&
           PyModule_AddStringConstant(module, "VERSION", GPUJOB_VERSION) == 0;
}

static bool add_objects(PyObject *module) {
    return PyModule_AddObjectRef(module, "mapped", core.mapped = PyList_New(0)) == 0 &&
           add_dict(module, "type_codes", &core.type_codes) &&
           add_dict(module, "known_types", &core.known_types) &&
           add_dict(module, "connections", &core.connections) &&
           add_dict(module, "hooks", &core.hooks) &&
           add_dict(module, "known_ops", &core.known_ops) &&
           add_type(module, &connection_spec, &core.connection_type) &&
           add_type(module, &buffer_spec, &core.buffer_type) &&
           add_type(module, &slice_spec, &core.slice_type) &&
           add_type(module, &future_spec, &core.future_type);
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gpujob._core", .m_size = -1,
                                     .m_methods = functions};
    OWNED PyObject *module = import_numpy() ? PyModule_Create(&definition) : NULL;
    return module && add_objects(module) && add_constants(module) ? Py_NewRef(module) : NULL;
}
