#include "buffer.h"

#include <structmember.h>

#include "errors.h"

static void free_handle(gpujob_buffer *handle) {
    PyThreadState *state = PyEval_SaveThread();
    gpujob_buffer_free(handle);
    PyEval_RestoreThread(state);
}

PyObject *buffer_wrap(gpujob_status status, gpujob_buffer *handle) {
    struct buffer *buffer =
        succeeded(status) ? PyObject_New(struct buffer, core.buffer_type) : NULL;
    if (!buffer) {
        free_handle(handle);
        return NULL;
    }
    buffer->handle = handle;
    return (PyObject *)buffer;
}

static void buffer_dealloc(struct buffer *buffer) {
    free_handle(buffer->handle);
    free_instance(buffer);
}

/* A host buffer's bytes, as a NumPy array that keeps it alive. */
static PyObject *buffer_bytes(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    gpujob_buffer *handle = ((struct buffer *)self)->handle;
    npy_intp bytes = (npy_intp)gpujob_buffer_bytes(handle);
    OWNED PyObject *array =
        PyArray_SimpleNewFromData(1, &bytes, NPY_UINT8, gpujob_buffer_data(handle));
    bool made = array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(self)) == 0;
    return made ? Py_NewRef(array) : NULL;
}

PyObject *lender_of(PyObject *array) {
    while (array && PyArray_Check(array))
        array = PyArray_BASE((PyArrayObject *)array);
    return array;
}

uint64_t mapping_start(PyObject *array) {
    uint64_t address = (uintptr_t)PyArray_DATA((PyArrayObject *)array);
    for (Py_ssize_t low = 0, high = PyList_Size(core.mapped); low < high;) {
        Py_ssize_t middle = (low + high) / 2;
        PyObject *range = PyList_GetItem(core.mapped, middle);
        uint64_t begin = PyLong_AsSize_t(PyTuple_GetItem(range, 0));
        if (address < begin)
            high = middle;
        else if (address >= PyLong_AsSize_t(PyTuple_GetItem(range, 1)))
            low = middle + 1;
        else
            return begin;
    }
    return 0;
}

gpujob_type type_of_dtype(PyObject *dtype) {
    static uint8_t of_numpys_own[NPY_HALF + 1]; /* hashing a dtype would take longer */
    int number = ((PyArray_Descr *)dtype)->type_num;
    bool is_own = number <= NPY_HALF && PyTypeNum_ISNUMBER(number) &&
                  PyArray_ISNBO(((PyArray_Descr *)dtype)->byteorder);
    if (is_own && of_numpys_own[number])
        return of_numpys_own[number];
    PyObject *code = PyDict_GetItem(core.type_codes, dtype);
    gpujob_type type = code ? (gpujob_type)PyLong_AsLong(code) : GPUJOB_NO_TYPE;
    if (is_own)
        of_numpys_own[number] = type;
    return type;
}

PyObject *dtype_of_type(gpujob_type type) {
    static PyObject *dtypes[TYPE_END];
    return dtypes[type] ? dtypes[type] : (dtypes[type] = CALL_HOOK("dtype_of", "i", type));
}

PyObject *survey(PyObject *Py_UNUSED(module), PyObject *list) {
    OWNED PyObject *shapes = PyList_New(0);
    OWNED PyObject *dtypes = shapes ? PySet_New(NULL) : NULL;
    const PyObject *last = NULL;
    for (Py_ssize_t i = 0; dtypes && i < PyList_Size(list); i++) {
        PyObject *item = PyList_GetItem(list, i);
        PyArrayObject *array = PyArray_CheckExact(item) ? (PyArrayObject *)item : NULL;
        if (!array && !is_slice(item))
            return Py_NewRef(Py_None);
        PyObject *dtype = array ? (PyObject *)PyArray_DESCR(array) : ((struct slice *)item)->dtype;
        OWNED PyObject *shape =
            array ? PyArray_IntTupleFromIntp(PyArray_NDIM(array), PyArray_DIMS(array))
                  : Py_NewRef(((struct slice *)item)->shape);
        if (!shape || PyList_Append(shapes, shape) < 0 ||
            (dtype != last && PySet_Add(dtypes, dtype) < 0))
            return NULL;
        last = dtype;
    }
    return dtypes ? PyTuple_Pack(2, shapes, dtypes) : NULL;
}

struct wide_range bounds_of(PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    uint64_t begin = (uintptr_t)PyArray_DATA(array), end = begin + PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        npy_intp reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        *(reach < 0 ? &begin : &end) += reach;
    }
    return PyArray_SIZE(array) ? (struct wide_range){begin, end} : (struct wide_range){0};
}

/* (name, type, shape, identity) */
static PyObject *buffer_describe(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    const gpujob_named *named = gpujob_buffer_named(((struct buffer *)self)->handle);
    if (!named)
        return raise_invalid("the buffer has no name");
    return Py_BuildValue("ssNK", named->name, gpujob_type_name(named->type),
                         PyArray_IntTupleFromIntp((int)named->rank, (const npy_intp *)named->shape),
                         named->identity);
}

static PyMethodDef buffer_methods[] = {
    {"bytes", buffer_bytes, METH_NOARGS, NULL},
    {"describe", buffer_describe, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

PyType_Spec buffer_spec = {
    "gpujob._core.Buffer",
    sizeof(struct buffer),
    0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    (PyType_Slot[]){{Py_tp_dealloc, buffer_dealloc}, {Py_tp_methods, buffer_methods}, {0, NULL}},
};

PyObject *slice_buffer_on(PyObject *slice, PyObject *connection) {
    PyObject *buffer = PyList_GetItem(((struct slice *)slice)->home, 1);
    if (slice_home(slice) == connection && buffer != Py_None)
        return Py_NewRef(buffer);
    return PyObject_CallMethod(slice, "_buffer_on", "O", connection);
}

static int slice_init(PyObject *self, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    struct slice *slice = (struct slice *)self;
    PyObject *home, *shape, *dtype;
    if (!PyArg_ParseTuple(arguments, "O!O!O!KK", &PyList_Type, &home, &PyTuple_Type, &shape,
                          &PyArrayDescr_Type, &dtype, &slice->offset, &slice->count))
        return -1;
    slice->type = type_of_dtype(dtype);
    slice->dtype = Py_NewRef(dtype);
    slice->home = Py_NewRef(home);
    slice->shape = Py_NewRef(shape);
    return 0;
}

static void slice_dealloc(struct slice *slice) {
    Py_XDECREF(slice->home);
    Py_XDECREF(slice->shape);
    Py_XDECREF(slice->dtype);
    free_instance(slice);
}

static PyMemberDef slice_members[] = {
    {"shape", T_OBJECT_EX, offsetof(struct slice, shape), READONLY, NULL},
    {"dtype", T_OBJECT_EX, offsetof(struct slice, dtype), READONLY, NULL},
    {"size", T_ULONGLONG, offsetof(struct slice, count), READONLY, NULL},
    {"_offset", T_ULONGLONG, offsetof(struct slice, offset), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};

PyType_Spec slice_spec = {
    "gpujob._core.Slice",
    sizeof(struct slice),
    0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    (PyType_Slot[]){{Py_tp_init, slice_init},
                    {Py_tp_dealloc, slice_dealloc},
                    {Py_tp_members, slice_members},
                    {0, NULL}},
};
