/* DLPack capsules, in the layouts of DLPack 1.1 and of the unversioned ABI before it. */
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

struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    struct dl_tensor tensor;
};

enum { READ_ONLY = 1 << 0, COPIED = 1 << 1 }; /* a versioned tensor's flags */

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

/* Also sets `versioned`, to NULL if the capsule is not. */
static struct dl_tensor *tensor_in(PyObject *capsule, struct dl_versioned **versioned) {
    static const char NAME[] = "dltensor_versioned";
    *versioned = PyCapsule_IsValid(capsule, NAME) ? PyCapsule_GetPointer(capsule, NAME) : NULL;
    if (*versioned && (*versioned)->major != 1)
        return (void *)raise_invalid("the tensor is of a DLPack version after 1");
    return *versioned ? &(*versioned)->tensor : PyCapsule_GetPointer(capsule, "dltensor");
}

PyObject *dlpack_relabel(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule;
    int device_type, device_id, type;
    if (!PyArg_ParseTuple(arguments, "O(ii)i", &capsule, &device_type, &device_id, &type))
        return NULL;
    struct dl_versioned *versioned;
    struct dl_tensor *tensor = tensor_in(capsule, &versioned);
    if (!tensor)
        return NULL;
    tensor->device_type = device_type;
    tensor->device_id = device_id;
    tensor->type_code = code_of(type);
    if (versioned && !versioned->minor)
        versioned->minor = 1; /* the first that has FP8 */
    return Py_NewRef(capsule);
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
    struct dl_versioned *versioned;
    const struct dl_tensor *tensor = tensor_in(capsule, &versioned);
    if (!tensor)
        return NULL;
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
