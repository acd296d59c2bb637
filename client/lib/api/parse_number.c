/* Text into any type, rounded once. The text first becomes a `struct number` with more bits than
 * any type keeps, and a sticky bit for the rest, so that number_encode does the only rounding.
 *
 * glibc does that for any text, but only by reading it twice, so short decimals have a quicker way.
 */
#include <ctype.h>
#include <fenv.h>
#include <locale.h>
#include <stdlib.h>

#include "client/lib/base/result.h"
#include "proto/names.h"
#include "proto/number.h"

#if !__HAVE_FLOAT128 /* glibc has the function, but declares it only for gcc */
#define _Float128 __float128
_Float128 strtof128_l(const char *text, char **end, locale_t locale);
#endif

typedef unsigned __int128 uint128;

enum {
    QUICK_DIGITS = 19, /* 10^19 and 5^27 fit in 64 bits */
    QUICK_POWER = 27,
    QUAD_FRACTION_BITS = 112,
    QUAD_BIAS = 16383,
    QUAD_SPECIAL_BINADE = 0x7fff,
};

/* digits * 10^power */
struct decimal {
    uint64_t digits;
    int power;
};

static bool is_digit(char character) { return character >= '0' && character <= '9'; }

/* False for text that is long, or anything but a plain decimal. */
static bool scan_decimal(const char *text, struct decimal *decimal) {
    const char *start = text;
    bool past_point = false;
    int significant = 0;
    for (; is_digit(*text) || (*text == '.' && !past_point); text++) {
        if (*text == '.') {
            past_point = true;
            continue;
        }
        decimal->digits = decimal->digits * 10 + (uint64_t)(*text - '0');
        decimal->power -= past_point;
        significant += significant || *text != '0';
        if (significant > QUICK_DIGITS || decimal->power < -QUICK_POWER)
            return false;
    }
    if (text - start == past_point)
        return false;
    if (*text == 'e' || *text == 'E') {
        bool negative = *++text == '-';
        text += negative || *text == '+';
        if (!is_digit(*text))
            return false;
        int power = 0;
        while (is_digit(*text) && power < 100)
            power = power * 10 + (*text++ - '0');
        decimal->power += negative ? -power : power;
    }
    return !*text && abs(decimal->power) <= QUICK_POWER;
}

static struct number number_from_wide(uint128 magnitude, int exponent) {
    uint64_t high = (uint64_t)(magnitude >> 64);
    if (!high)
        return number_from_parts(false, (uint64_t)magnitude, exponent);
    int shift = leading_zeros(high);
    magnitude <<= shift;
    return (struct number){(uint64_t)(magnitude >> 64), (uint64_t)magnitude, exponent + 64 - shift,
                           false, NUMBER_FINITE};
}

static uint64_t power_of_five(int power) {
    uint64_t product = 1;
    for (uint64_t square = 5; power; power >>= 1, square *= square)
        product *= power & 1 ? square : 1;
    return product;
}

static struct number number_from_decimal(struct decimal decimal) {
    uint64_t fives = power_of_five(abs(decimal.power));
    if (decimal.power >= 0 || !decimal.digits)
        return number_from_wide((uint128)decimal.digits * fives, decimal.power);
    struct number top = number_from_parts(false, decimal.digits, decimal.power);
    int zeros = leading_zeros(fives);
    uint64_t bottom = fives << zeros;
    int shift = top.significand < bottom ? 64 : 63;
    uint128 dividend = (uint128)top.significand << shift;
    uint64_t high = (uint64_t)(dividend / bottom);
    dividend = (dividend - (uint128)high * bottom) << 64;
    uint64_t low = (uint64_t)(dividend / bottom);
    bool inexact = dividend != (uint128)low * bottom;
    return (struct number){high, low | inexact, top.exponent + zeros - shift, false, NUMBER_FINITE};
}

static bool read_quad(const char *text, int direction, uint128 *bits) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    int callers_direction = fegetround();
    char *end;
    fesetround(direction);
    _Float128 value = strtof128_l(text, &end, plain);
    fesetround(callers_direction);
    freelocale(plain);
    memcpy(bits, &value, sizeof *bits);
    return end != text && !*end;
}

/* Rounded down, a value beyond binary128's range stays finite, and is beyond every type's too. */
static bool number_from_any_text(const char *text, struct number *number) {
    uint128 down, up;
    bool starts_well = *text == '.' || isalnum((unsigned char)*text);
    if (!starts_well || !read_quad(text, FE_DOWNWARD, &down) || !read_quad(text, FE_UPWARD, &up))
        return false;
    uint128 hidden_bit = (uint128)1 << QUAD_FRACTION_BITS;
    uint128 fraction = down & (hidden_bit - 1);
    int binade = (int)(down >> QUAD_FRACTION_BITS) & QUAD_SPECIAL_BINADE;
    if (binade == QUAD_SPECIAL_BINADE) {
        *number = number_special(fraction ? NUMBER_NAN : NUMBER_INFINITE, false);
    } else {
        uint128 with_sticky = (fraction | (binade ? hidden_bit : 0)) << 1 | (down != up);
        *number = number_from_wide(with_sticky, binade - QUAD_BIAS - QUAD_FRACTION_BITS - 1);
    }
    return true;
}

static bool number_from_text(const char *text, struct number *number) {
    bool negative = *text == '-';
    text += negative || *text == '+';
    struct decimal decimal = {0};
    if (scan_decimal(text, &decimal))
        *number = number_from_decimal(decimal);
    else if (!number_from_any_text(text, number))
        return false;
    number->negative = negative;
    return true;
}

/* Only a whole number whose every bit is known has a value modulo 2^64. */
static bool can_wrap(struct number number) {
    if (number.category != NUMBER_FINITE || number.exponent + 63 > QUAD_FRACTION_BITS)
        return false;
    return number.exponent > 0 ? !(number.tail << number.exponent)
                               : !number_truncate(number, -number.exponent).rest;
}

static bool same_value(struct number a, struct number b) {
    return a.category == b.category && a.significand == b.significand && a.tail == b.tail &&
           (!a.significand || a.exponent == b.exponent);
}

static gpujob_status report_misfit(const char *text, struct number number, const gpujob_job *job) {
    struct failure failure;
    struct rounding nearest = {ROUND_NEAREST, OVERFLOW_IEEE, 0};
    fail(&failure, STATUS_DOES_NOT_FIT, "%.64s does not fit %s", text,
         type_name((int)job->output.type));
    failure.offenders =
        (struct offenders){1, job->base, number_encode(TYPE_F64, number, nearest).bits, TYPE_F64};
    return report_failure(&failure);
}

gpujob_status gpujob_parse_number(const char *text, const gpujob_job *job, uint64_t *bits,
                                  gpujob_result *tallies, bool *exact) {
    int type = (int)job->output.type;
    if (type <= TYPE_NONE || type >= TYPE_END || (unsigned)job->round >= ROUND_END ||
        (unsigned)job->overflow >= OVERFLOW_END)
        return report_invalid("unknown type, rounding mode or overflow mode");
    if (job->overflow == (type_is_float(type) ? GPUJOB_OVERFLOW_WRAP : GPUJOB_OVERFLOW_IEEE))
        return report_invalid("overflow mode %s does not apply to %s",
                              overflow_name((int)job->overflow), type_name(type));
    struct number number;
    if (!number_from_text(text, &number))
        return report_invalid("'%.64s' is not a number", text);

    struct rounding how = {round_resolved((int)job->round, type), (enum overflow)job->overflow,
                           stochastic_bits(job->seed, job->base)};
    if (how.overflow == OVERFLOW_WRAP && !can_wrap(number))
        how.overflow = OVERFLOW_ERROR;
    struct rounded rounded = number_encode(type, number, how);
    if (rounded.event == EVENT_OVERFLOW)
        return report_misfit(text, number, job);
    *bits = rounded.bits;
    if (tallies) {
        tallies->clamped += rounded.event == EVENT_CLAMPED;
        tallies->flushed += rounded.event == EVENT_FLUSHED;
    }
    if (exact) {
        struct number kept = number_decode(type, rounded.bits);
        *exact = rounded.event == EVENT_NONE && same_value(kept, number) &&
                 (kept.negative == number.negative || !kept.significand);
    }
    return GPUJOB_OK;
}
