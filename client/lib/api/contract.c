/* gpujob.h stands alone, so it repeats what proto/ defines. The library casts between the two, and
 * this file keeps them equal. */
#include "gpujob.h"
#include "proto/control.h"

#define SAME(public, own) _Static_assert((long)(public) == (long)(own), #public " is not " #own);
#define SAME_TYPE(id, ...) SAME(GPUJOB_##id, TYPE_##id)
#define SAME_KIND(id, ...) SAME(GPUJOB_##id, KIND_##id)
#define SAME_OP(id, ...) SAME(GPUJOB_##id, OP_##id)
#define SAME_ROUND(id, ...) SAME(GPUJOB_ROUND_##id, ROUND_##id)
#define SAME_OVERFLOW(id, ...) SAME(GPUJOB_OVERFLOW_##id, OVERFLOW_##id)
#define SAME_FORMAT(id, ...) SAME(GPUJOB_##id, FORMAT_##id)
#define SAME_STATUS(id, ...) SAME(GPUJOB_##id, STATUS_##id)
#define SAME_STAGE(id, ...) SAME(GPUJOB_STAGE_##id, STAGE_##id)
#define SAME_EFFECT(id, ...) SAME(GPUJOB_##id, EFFECT_##id)
#define SAME_FLAG(id) SAME(GPUJOB_##id, FLAG_##id)
#define SAME_PLACE(public, field, own, own_field)                                                  \
    SAME(offsetof(public, field), offsetof(struct own, own_field))
#define SAME_SIZE(public, field, own, own_field)                                                   \
    SAME(sizeof((public *)0)->field, sizeof((struct own *)0)->own_field)

TYPES(SAME_TYPE)
KINDS(SAME_KIND)
OPS(SAME_OP)
ROUNDS(SAME_ROUND)
OVERFLOWS(SAME_OVERFLOW)
FORMATS(SAME_FORMAT)
STATUSES(SAME_STATUS)
STAGES(SAME_STAGE)
EFFECTS(SAME_EFFECT)

SAME_FLAG(BITS)
SAME_FLAG(SKIP_NAN)
SAME_FLAG(TO_STATE)
SAME_FLAG(FROM_STATES)
SAME_FLAG(RELAXED)
SAME_FLAG(BIN)
SAME_FLAG(FLOW)
SAME_FLAG(NO_SEARCH)

SAME(GPUJOB_MAX_RANK, MAX_RANK)
SAME(GPUJOB_NUMBER_TEXT_SIZE, NUMBER_TEXT_SIZE)

SAME(sizeof(gpujob_stats), sizeof(struct stats))
SAME_PLACE(gpujob_stats, count, stats, count)
SAME_PLACE(gpujob_stats, nans, stats, nans)
SAME_PLACE(gpujob_stats, infinities, stats, infinities)
SAME_PLACE(gpujob_stats, zeros, stats, zeros)
SAME_PLACE(gpujob_stats, min, stats, min_bits)
SAME_PLACE(gpujob_stats, max, stats, max_bits)
SAME_PLACE(gpujob_stats, mean, stats, mean)
SAME_PLACE(gpujob_stats, std, stats, std)

SAME(sizeof(gpujob_bin_axis), sizeof(struct bin_axis))
SAME_PLACE(gpujob_bin_axis, low, bin_axis, low)
SAME_PLACE(gpujob_bin_axis, high, bin_axis, high)
SAME_PLACE(gpujob_bin_axis, bins, bin_axis, bins)

SAME_SIZE(gpujob_result, device_name, failure, device_name)
SAME_SIZE(gpujob_result, device_text, failure, device_text)
SAME_SIZE(gpujob_result, message, failure, message)
SAME_SIZE(gpujob_device, backend, welcome, backend)
SAME_SIZE(gpujob_device, name, welcome, device)
SAME_SIZE(gpujob_device, uuid, welcome, device_uuid)
SAME_SIZE(gpujob_named, name, named_description, name)
SAME_SIZE(gpujob_named, shape, buffer_shape, sizes)
