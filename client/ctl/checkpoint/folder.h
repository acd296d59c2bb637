/* Builds the folder of a converted checkpoint. */
#pragma once

#include "client/ctl/base/output.h"
#include "client/ctl/checkpoint/plan.h"

bool folder_add_subfolders(const struct output *output, const struct checkpoint *checkpoint);

bool folder_add_index(const struct output *output, const struct model *model,
                      const struct shard *shards);

/* Updates the settings, and copies whatever else still holds for the new weights. */
bool folder_add_other_files(const struct output *output, const struct checkpoint *checkpoint,
                            const struct model_plan *plans);
