/* Functions of the module, for DLPack capsules. */
#pragma once

#include "core.h"

/* dlpack_relabel(capsule, (device type, id), type) gives NumPy's capsule of some bits a device and
 * a type that NumPy need not know, and returns it. */
PyObject *dlpack_relabel(PyObject *module, PyObject *arguments);

/* Gives the tensor's bits as a NumPy array, wherever they are, and the name of their type. */
PyObject *dlpack_import(PyObject *module, PyObject *capsule);
