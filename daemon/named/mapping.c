#include "daemon/named/mapping.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/base/device.h"
#include "daemon/base/store.h"

/* Short, since LISTEN_FDNAMES must hold thousands in 128 KiB. */
struct store_name {
    char text[20];
};

static struct store_name name_of(uint64_t serial) {
    struct store_name name;
    snprintf(name.text, sizeof name.text, "m%" PRIx64, serial);
    return name;
}

static bool allocate(struct mapping *mapping, struct failure *failure) {
    device_code code = device->create_shared(mapping->bytes, &mapping->memory);
    if (code)
        return fail_on_device(failure, code, STAGE_ALLOCATE,
                              "cannot allocate %" PRIu64 " bytes of device memory", mapping->bytes);
    if (store_keep_lasting(name_of(mapping->serial).text, mapping->memory.descriptor, failure))
        return true;
    device->release_shared(&mapping->memory);
    return false;
}

bool mapping_create(uint64_t bytes, struct charge charge, struct mapping *mapping,
                    struct failure *failure) {
    struct mapping fresh = {.serial = ++table->last_serial, .bytes = bytes, .charge = charge};
    if (!charge_take(charge, false, failure))
        return false;
    if (!allocate(&fresh, failure)) {
        charge_return(charge);
        return false;
    }
    *mapping = fresh;
    return true;
}

bool mapping_import(const struct stored_memory *stored, struct charge charge,
                    struct mapping *mapping, struct failure *failure) {
    struct mapping found = {.serial = stored->serial, .bytes = stored->bytes, .charge = charge};
    int descriptor = store_claim(name_of(found.serial).text);
    if (descriptor < 0)
        return fail(failure, STATUS_NOT_FOUND, "its memory was not in the descriptor store");
    device_code code = device->import_shared(descriptor, found.bytes, &found.memory);
    if (code)
        return fail_on_device(failure, code, STAGE_ALLOCATE, "cannot map the named buffers again");
    charge_take(charge, true, failure);
    *mapping = found;
    return true;
}

void mapping_record(const struct mapping *mapping, struct stored_memory *stored) {
    stored->serial = 0;
    atomic_signal_fence(memory_order_seq_cst);
    stored->bytes = mapping->bytes;
    stored->serial = mapping->serial;
}

void mapping_destroy(struct mapping *mapping) {
    if (!mapping->serial)
        return;
    store_drop(name_of(mapping->serial).text);
    device->release_shared(&mapping->memory);
    charge_return(mapping->charge);
    *mapping = (struct mapping){0};
}
