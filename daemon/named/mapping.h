/* Device memory that outlives the process: the store holds its descriptor under a serial number,
 * and a record in the table holds that number. The descriptor is stored before the record names it
 * and dropped after, so a crash leaves at worst one that nobody claims. All of these block. */
#pragma once

#include "daemon/base/user.h"
#include "daemon/named/table.h"
#include "kernels/backend.h"

/* The memory as this process has it. */
struct mapping {
    struct shared_memory memory;
    uint64_t serial; /* 0 for none */
    uint64_t bytes;  /* as asked for */
    struct charge charge;
};

bool mapping_create(uint64_t bytes, struct charge charge, struct mapping *mapping,
                    struct failure *failure);

/* Fails with STATUS_NOT_FOUND if the descriptor was not passed. Its charge may pass a limit. */
bool mapping_import(const struct stored_memory *stored, struct charge charge,
                    struct mapping *mapping, struct failure *failure);

/* Makes the record name this memory. */
void mapping_record(const struct mapping *mapping, struct stored_memory *stored);

/* For memory that no record names any more. Does nothing for none. */
void mapping_destroy(struct mapping *mapping);
