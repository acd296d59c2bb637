/* Converts a whole checkpoint into a new file or folder. */
#pragma once

#include "client/ctl/checkpoint/checkpoint.h"
#include "client/ctl/options.h"

bool checkpoint_convert(struct checkpoint *checkpoint, const struct options *options);
