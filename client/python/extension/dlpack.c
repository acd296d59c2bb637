/* DLPack capsules, in the layouts of DLPack 1.1 and of the unversioned ABI before it.
 *
 * A tensor holds a reference to the Python object that owns its mapping. The consumer renames the
 * capsule, and later calls the deleter from any thread. */
#include "dlpack.h"

#include "errors.h"

struct dl_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
};

struct dl_unversioned {
    struct dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_unversioned *);
};

struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    struct dl_tensor tensor;
};

struct export {
    struct dl_unversioned unversioned;
    struct dl_versioned versioned;
    PyObject *owner;
    int64_t extents[]; /* the shape, then the strides */
};

enum { READ_ONLY = 1 << 0, COPIED = 1 << 1 }; /* a versioned tensor's flags */

static const char UNVERSIONED[] = "dltensor", VERSIONED[] = "dltensor_versioned";

/* DLDataTypeCode */
static uint8_t code_of(int type) {
    static const uint8_t OF_FAMILY[] = {
        [FAMILY_IEEE] = 2, [FAMILY_SIGNED] = 0, [FAMILY_UNSIGNED] = 1, [FAMILY_BOOL] = 6};
    static const uint8_t OWN[TYPE_END] = {[TYPE_BF16] = 4,
                                          [TYPE_E4M3FN] = 10,
                                          [TYPE_E4M3FNUZ] = 11,
                                          [TYPE_E5M2] = 12,
                                          [TYPE_E5M2FNUZ] = 13};
    return OWN[type] ? OWN[type] : OF_FAMILY[type_traits(type).family];
}

static void export_free(struct export *export) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(export->owner);
        PyGILState_Release(state);
    }
    free(export);
}

static void delete_unversioned(struct dl_unversioned *tensor) { export_free(tensor->context); }
static void delete_versioned(struct dl_versioned *tensor) { export_free(tensor->context); }

static void delete_if_unused(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, VERSIONED))
        delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED));
    else if (PyCapsule_IsValid(capsule, UNVERSIONED))
        delete_unversioned(PyCapsule_GetPointer(capsule, UNVERSIONED));
}

static void set_extents(struct dl_tensor *tensor, PyObject *shape, int64_t *extents) {
    tensor->shape = extents;
    tensor->strides = extents + tensor->rank;
    uint64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        tensor->shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
        tensor->strides[axis] = (int64_t)stride;
        stride *= tensor->shape[axis];
    }
}

PyObject *dlpack_export(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct dl_tensor tensor = {.type_lanes = 1};
    PyObject *owner, *address, *shape;
    int type, versioned;
    if (!PyArg_ParseTuple(arguments, "OO(ii)iO!p", &owner, &address, &tensor.device_type,
                          &tensor.device_id, &type, &PyTuple_Type, &shape, &versioned))
        return NULL;
    tensor.type_code = code_of(type);
    tensor.type_bits = 8 * type_size(type);
    tensor.data = PyLong_AsVoidPtr(address);
    tensor.rank = (int32_t)PyTuple_Size(shape);
    struct export *export = malloc(sizeof *export + 2 * sizeof(int64_t) * tensor.rank);
    if (!export)
        return PyErr_NoMemory();
    set_extents(&tensor, shape, export->extents);
    export->owner = Py_NewRef(owner);
    export->unversioned = (struct dl_unversioned){tensor, export, delete_unversioned};
    export->versioned = (struct dl_versioned){1, 1, export, delete_versioned, 0, tensor};

    void *managed = versioned ? (void *)&export->versioned : (void *)&export->unversioned;
    const char *name = versioned ? VERSIONED : UNVERSIONED;
    PyObject *capsule = PyErr_Occurred() ? NULL : PyCapsule_New(managed, name, delete_if_unused);
    if (!capsule)
        export_free(export);
    return capsule;
}

static int type_of(const struct dl_tensor *tensor) {
    for (int type = TYPE_NONE + 1; type < TYPE_END && tensor->type_lanes == 1; type++)
        if (code_of(type) == tensor->type_code && 8 * type_size(type) == tensor->type_bits)
            return type;
    return TYPE_NONE;
}

static PyObject *layout_of(const struct dl_tensor *tensor, bool writable) {
    static const int WORDS[] = {
        [1] = NPY_UINT8, [2] = NPY_UINT16, [4] = NPY_UINT32, [8] = NPY_UINT64};
    int size = tensor->type_bits / 8;
    npy_intp strides[GPUJOB_MAX_RANK];
    for (int axis = 0; tensor->strides && axis < tensor->rank; axis++)
        strides[axis] = tensor->strides[axis] * size;
    /* Given no data, as by an empty tensor, NumPy would take the flags for an order. */
    char *data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    return PyArray_New(&PyArray_Type, tensor->rank, tensor->shape, WORDS[size],
                       data && tensor->strides ? strides : NULL, data, 0,
                       data && writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
}

/* The capsule keeps its name, so it deletes the tensor when the array lets go of it. */
PyObject *dlpack_import(PyObject *Py_UNUSED(module), PyObject *capsule) {
    bool is_versioned = PyCapsule_IsValid(capsule, VERSIONED);
    void *managed = PyCapsule_GetPointer(capsule, is_versioned ? VERSIONED : UNVERSIONED);
    const struct dl_versioned *versioned = is_versioned ? managed : NULL;
    if (!managed)
        return NULL;
    if (versioned && versioned->major != 1)
        return raise_invalid("the tensor is of a DLPack version after 1");
    const struct dl_tensor *tensor = versioned ? &versioned->tensor : managed;
    int type = type_of(tensor);
    if (!type || tensor->rank > GPUJOB_MAX_RANK)
        return raise_invalid(type ? "a tensor has at most 32 axes"
                                  : "gpujob has no type for the tensor's; see gpujob.TYPES");
    OWNED PyObject *words =
        layout_of(tensor, !versioned || !(versioned->flags & (READ_ONLY | COPIED)));
    if (!words || PyArray_SetBaseObject((PyArrayObject *)words, Py_NewRef(capsule)) < 0)
        return NULL;
    return Py_BuildValue("Os", words, gpujob_type_name(type));
}
