/* The safetensors format: the length of a JSON header, that header, and the tensors' bytes. */
#pragma once

#include "client/ctl/base/array.h"

struct tensor {
    const char *name; /* in the file; array.name is FILE:NAME */
    struct array array;
    /* The file's name for a type that gpujob does not have; the array is then the tensor's bytes.
     */
    const char *unknown_type;
    struct shape unknown_shape;
};

static inline const char *tensor_type_name(const struct tensor *tensor) {
    return tensor->unknown_type ? tensor->unknown_type : gpujob_type_name(tensor->array.type);
}

struct safetensors {
    struct file file;
    json_t *metadata; /* or NULL */
    struct tensor *tensors;
    size_t count;
};

/* Describes the tensors of contents->file, and checks that they fill it exactly. */
bool safetensors_read_header(struct safetensors *contents);

/* Takes tensors that have their names, types and shapes, and places each in contents->file. */
bool safetensors_write_header(struct safetensors *contents);
