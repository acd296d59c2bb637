#define IMPORTS_NUMPY
#include "core.h"

struct core core;

bool import_numpy(void) { return _import_array() == 0; }
