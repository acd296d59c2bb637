/* What a conversion does to one element, without branches, so that it runs in a vector or a warp.
 * A cell is the integer that holds the element meanwhile. It gives number_encode's bits and events.
 * Floating-point arithmetic must round to nearest and keep subnormals.
 *
 * This is a template: include it where `cell` and `real` are uint32_t and float, or uint64_t and
 * double, after conversion.h. Pass decoders and encoders as constants. */

enum {
    CELL_BITS = 8 * sizeof(cell),
    CELL_FRACTION_BITS = CELL_BITS == 32 ? 23 : 52,
    CELL_BIAS = CELL_BITS == 32 ? 127 : 1023,
};

PORTABLE real cell_value(cell bits) {
    real value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

PORTABLE cell cell_of(real value) {
    cell bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

PORTABLE cell cell_power_of_two(cell binade) { return binade << CELL_FRACTION_BITS; }
PORTABLE cell cell_infinity(void) { return cell_power_of_two(2 * CELL_BIAS + 1); }
PORTABLE cell cell_sign_bit(void) { return (cell)1 << (CELL_BITS - 1); }
PORTABLE cell cell_magnitude(cell carrier) { return carrier & ~cell_sign_bit(); }
PORTABLE bool cell_is_negative(cell carrier) { return carrier >= cell_sign_bit(); }
PORTABLE cell cell_min(cell a, cell b) { return a < b ? a : b; }
PORTABLE cell cell_max(cell a, cell b) { return a > b ? a : b; }
PORTABLE cell cell_left(cell bits, cell shift) { return shift < CELL_BITS ? bits << shift : 0; }
PORTABLE cell cell_right(cell bits, cell shift) { return shift < CELL_BITS ? bits >> shift : 0; }

PORTABLE cell cell_by_sign(struct by_sign choice, bool negative) {
    cell if_positive = (cell)choice.positive;
    cell if_negative = (cell)choice.negative;
    if (ON_GPU)
        return negative ? if_negative : if_positive;
    /* GCC would turn the conditional into branches that it cannot vectorise. */
    return if_positive ^ ((if_positive ^ if_negative) & (0 - (cell)negative));
}

/* For the element whose index, with the job's base, is `index`. Other modes take 0. */
PORTABLE cell cell_random(const struct conversion *plan, uint64_t index) {
    return (cell)stochastic_bits(plan->seed, index) << (CELL_BITS - 32);
}

/* significand / 2^shift, rounded. The significand is even if the shift exceeds the cell. */
PORTABLE cell cell_round(const struct conversion *plan, cell significand, cell shift, bool negative,
                         cell random) {
    cell kept = cell_right(significand, shift);
    cell near = cell_left(significand, CELL_BITS - shift);
    cell far = cell_right(significand, cell_min(shift - CELL_BITS, plan->rounding.deepest));
    cell push = cell_by_sign(plan->rounding.push, negative) + (kept & plan->rounding.tie) + random;
    return kept + ((shift > CELL_BITS ? far : near) > ~push);
}

PORTABLE cell cell_decode_long(const struct conversion *plan, bool rounded, cell bits,
                               cell random) {
    cell sign = bits & (cell)plan->source.sign;
    cell magnitude = sign ? 0 - bits : bits;
    if (!rounded) {
        cell sticky = (uint64_t)magnitude >> 53 ? plan->source.sticky : 0;
        return sign | cell_of((real)((magnitude | ((magnitude & sticky) + sticky)) & ~sticky));
    }
    /* With no two ones in a row, the cast cannot round up into the next binade. */
    cell binade = cell_of((real)(magnitude & ~(magnitude >> 1))) >> CELL_FRACTION_BITS;
    cell last_exact = CELL_BIAS + plan->target.precision - 1;
    cell shift = cell_max(binade, last_exact) - last_exact;
    cell kept = cell_round(plan, magnitude, shift, sign, random);
    return sign | (cell_of((real)kept) + cell_power_of_two(shift));
}

PORTABLE cell cell_decode(const struct conversion *plan, enum decoder decoder, cell bits,
                          cell random) {
    cell sign = (cell)plan->source.sign;
    cell offset = cell_power_of_two(CELL_BIAS + CELL_FRACTION_BITS) | sign;
    cell one = (cell)plan->source.one;
    switch (decoder) {
    case DECODE_BITS:
        return (bits ^ sign) - sign;
    case DECODE_TRUTH:
        return bits & (cell)plan->source.truth ? one : 0;
    case DECODE_INTEGER: /* as the fraction of a float whose unit is 1 */
        return cell_of(cell_value(bits ^ offset) - cell_value(offset));
    case DECODE_LONG:
    case DECODE_LONG_ROUNDED:
        return cell_decode_long(plan, decoder == DECODE_LONG_ROUNDED, bits, random);
    case DECODE_F32_PREFIX:
        return cell_of(f32_from_bits((uint32_t)bits << plan->source.shift));
    case DECODE_F16:
        return cell_of(f16_value(plan, (uint32_t)bits));
    default:
        return cell_of(short_float_value(plan, (uint32_t)bits, 8));
    }
}

/* Above the target's width `bits` is unspecified, and all of it is for an exceptional value. */
struct encoded {
    cell bits;
    cell flushed, exceptional; /* 0 or 1 */
};

PORTABLE struct encoded cell_encoded(cell bits, bool flushed, bool exceptional) {
    struct encoded encoded = {bits, flushed, exceptional};
    return encoded;
}

/* A normal value's significand, with its leading one in the cell's top bit. */
PORTABLE cell cell_significand(cell magnitude) {
    return magnitude << (CELL_BITS - 1 - CELL_FRACTION_BITS) | cell_sign_bit();
}

/* Of a value that fits. AVX2 has no cast from doubles to 64-bit integers, but it has shifts. */
PORTABLE cell cell_truncated(real value) {
    if (CELL_BITS == 32 || ON_GPU)
        return (cell)value;
    cell shift = CELL_BIAS + CELL_BITS - 1 - (cell_of(value) >> CELL_FRACTION_BITS);
    return cell_right(cell_significand(cell_of(value)), shift);
}

PORTABLE real cell_nearest_whole(real value) {
    return CELL_BITS == 32 ? (real)rintf((float)value) : (real)rint(value);
}

/* Adding a power of two whose unit is the target's rounds the significand into the low bits. */
PORTABLE cell cell_nearest_bits(const struct conversion *plan, cell carrier) {
    cell magnitude = cell_magnitude(carrier);
    cell smallest_normal = cell_power_of_two(plan->target.first_binade);
    cell power = cell_max(carrier & cell_infinity(), smallest_normal);
    real sum = cell_value(magnitude) + cell_value(power + cell_power_of_two(plan->target.dropped));
    cell unsigned_rest = 0 - (smallest_normal >> plan->target.dropped);
    cell signed_rest = unsigned_rest + (cell)plan->target.sign;
    return cell_of(sum) + (power >> plan->target.dropped) +
           (carrier >= (cell)plan->target.signed_from ? signed_rest : unsigned_rest);
}

PORTABLE struct encoded cell_encode_any_float(const struct conversion *plan, cell carrier,
                                              cell random) {
    cell magnitude = cell_magnitude(carrier);
    bool negative = cell_is_negative(carrier);
    cell binade = cell_min(cell_max(magnitude >> CELL_FRACTION_BITS, 1), plan->target.first_binade);
    cell significand = (magnitude - cell_power_of_two(binade - 1)) << 1;
    cell shift = plan->target.dropped + 1 + plan->target.first_binade - binade;
    cell bits = cell_round(plan, significand, shift, negative, random);
    cell sign = (cell)plan->target.sign;
    cell zero_sign = (cell)plan->target.signed_from == cell_sign_bit() ? sign : 0;
    return cell_encoded(negative ? bits | (bits ? sign : zero_sign) : bits,
                        (bits == 0) & (magnitude != 0), bits > (cell)plan->target.largest.positive);
}

PORTABLE struct encoded cell_encode_any_integer(const struct conversion *plan, cell carrier,
                                                cell random) {
    cell magnitude = cell_magnitude(carrier);
    bool negative = cell_is_negative(carrier);
    cell binade = magnitude >> CELL_FRACTION_BITS;
    cell last_binade = CELL_BIAS + CELL_BITS - 1;
    cell significand = magnitude ? cell_significand(magnitude) : 0;
    cell shift = last_binade - cell_min(binade, last_binade);
    cell whole = cell_round(plan, significand, shift, negative, random);
    return cell_encoded(negative ? 0 - whole : whole, (whole == 0) & (magnitude != 0),
                        (binade > last_binade) |
                            (whole > cell_by_sign(plan->target.largest, negative)));
}

PORTABLE struct encoded cell_encode(const struct conversion *plan, enum encoder encoder,
                                    cell carrier, cell random) {
    cell magnitude = cell_magnitude(carrier);
    bool negative = cell_is_negative(carrier);
    bool flushed = magnitude - 1 < (cell)plan->target.tiny;
    cell largest = (cell)plan->target.largest.positive;
    switch (encoder) {
    case ENCODE_INTEGER:
        return cell_encoded(carrier, false, carrier - (cell)plan->target.lowest > largest);
    case ENCODE_SAME:
        return cell_encoded(carrier, false, magnitude > largest);
    case ENCODE_BF16:
        return cell_encoded((carrier + 0x7fff + (carrier >> 16 & 1)) >> 16, flushed,
                            magnitude > largest);
    case ENCODE_NEAREST:
        return cell_encoded(cell_nearest_bits(plan, carrier), flushed, magnitude > largest);
    case ENCODE_TRUNCATED:
    case ENCODE_ROUNDED: {
        largest = cell_by_sign(plan->target.largest, negative);
        real value = cell_value(cell_min(magnitude, largest));
        cell whole = cell_truncated(encoder == ENCODE_ROUNDED ? cell_nearest_whole(value) : value);
        return cell_encoded(negative ? 0 - whole : whole, flushed, magnitude > largest);
    }
    case ENCODE_ANY_FLOAT:
        return cell_encode_any_float(plan, carrier, random);
    default:
        return cell_encode_any_integer(plan, carrier, random);
    }
}

/* The bits for a carrier that its encoder found exceptional. */
PORTABLE cell cell_exception(const struct conversion *plan, enum encoder encoder, cell carrier) {
    cell magnitude = cell_magnitude(carrier);
    bool negative = cell_is_negative(carrier);
    if (encoder == ENCODE_INTEGER) {
        cell limit = cell_by_sign(plan->exceptions.finite, negative & (plan->source.sign != 0));
        return plan->wraps ? carrier : limit;
    }
    cell finite = cell_by_sign(plan->exceptions.finite, negative);
    cell infinite = cell_by_sign(plan->exceptions.infinite, negative);
    cell nan = (cell)plan->exceptions.nan;
    return magnitude > cell_infinity() ? nan : magnitude == cell_infinity() ? infinite : finite;
}

/* Whether an exceptional carrier is out of range, and not an infinity or NaN that fits. */
PORTABLE bool cell_is_out_of_range(const struct conversion *plan, cell carrier) {
    return cell_magnitude(carrier) <= (cell)plan->exceptions.counted_up_to;
}
