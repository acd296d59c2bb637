#pragma once

#include "core.h"

extern PyType_Spec connection_spec;
