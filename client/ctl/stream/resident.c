#include "client/ctl/stream/resident.h"

#include "client/ctl/base/scope.h"
#include "client/ctl/stream/pipeline.h"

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

bool resident_load(gpujob_array *operand, const struct array *array) {
    if (!resident_reserve(operand, array))
        return false;
    if (operand->place == GPUJOB_PLAIN)
        return array_read(array, 0, operand->count, operand->data);
    return array->buffer || pipeline_run_one((gpujob_job){.output = *operand}, NULL, array, NULL);
}

bool resident_store(gpujob_array operand, const struct array *array) {
    if (operand.place == GPUJOB_PLAIN)
        return array_write(array, 0, operand.count, operand.data);
    return array->buffer || pipeline_run_one((gpujob_job){.input = operand}, array, NULL, NULL);
}
