/* The names of types, operations, modes and statuses. A name is never NULL, even for a bad value.
 */
#pragma once

#include <stdbool.h>

const char *type_name(int type);
const char *kind_name(int kind);
const char *op_name(int op);
const char *round_name(int round);
const char *overflow_name(int overflow);
const char *format_name(int format);
const char *flag_name(int bit);
const char *status_name(int status);
const char *stage_name(int stage);
const char *effect_name(int effect);

/* Letter case is ignored, and an unknown name gives -1. Types also go by NumPy's, PyTorch's and
 * safetensors' names, but not a bare "float" or "int", on which NumPy and PyTorch disagree. */
int type_from_name(const char *name);
int op_from_name(const char *name);
int round_from_name(const char *name);
int format_from_name(const char *name);
int overflow_from_name(const char *name);

bool op_suits_kind(int op, int kind);
