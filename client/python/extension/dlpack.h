/* Functions of the module, for DLPack capsules. */
#pragma once

#include "core.h"

/* dlpack_export(owner, address, (device type, id), type, shape, versioned) */
PyObject *dlpack_export(PyObject *module, PyObject *arguments);

/* Gives the tensor's bits as a NumPy array, wherever they are, and the name of their type. */
PyObject *dlpack_import(PyObject *module, PyObject *capsule);
