#include "client/ctl/stream/resident.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/stream/array_job.h"

enum { PLAIN_LIMIT = 1 << 20 };

bool resident_reserve(gpujob_array *operand, const struct array *array) {
    struct array place = *array;
    if (!array->buffer && array_bytes(array) <= PLAIN_LIMIT) {
        *operand =
            gpujob_plain(scope_allocate(array_bytes(array), 1), array->type, array->shape.count);
        return true;
    }
    if (!array->buffer && !array_place_on_device(&place))
        return false;
    *operand = array_slice(&place, 0, array->shape.count);
    return true;
}

static bool transfer(gpujob_array operand, const struct array *array, bool storing) {
    if (array->buffer)
        return true;
    if (operand.place == GPUJOB_PLAIN)
        return storing ? array_write(array, 0, operand.count, operand.data)
                       : array_read(array, 0, operand.count, operand.data);
    struct array device = {array->name, array->type, array->shape, .buffer = operand.buffer};
    struct array_job array_job = storing ? copy_job(array, &device) : copy_job(&device, array);
    return pipeline_run(&array_job, 1, NULL);
}

bool resident_load(gpujob_array *operand, const struct array *array) {
    return resident_reserve(operand, array) && transfer(*operand, array, false);
}

bool resident_store(gpujob_array operand, const struct array *array) {
    return transfer(operand, array, true);
}
