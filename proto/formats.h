/* The formats of scale jobs. A row's position is its number on the wire and in gpujob.h.
 *
 * In all but the first, a scale serves a block of neighbours in one row, and the codes are bytes to
 * everything outside the scale job. Of two codes in a byte, the first is the low half. */
#pragma once

#include "proto/types.h"

enum { BLOCK_MULTIPLE = 16, USUAL_INT4_BLOCK = 128, LARGEST_SEARCHED_BLOCK = 128 };

enum codes {
    CODES_E2M1,
    CODES_OFFSET4, /* an integer plus 8 */
    CODES_E4M3,
    CODES_SIGNED8,
    CODES_OFFSET8, /* an integer plus 128 */
};

enum scales {
    SCALES_FLOAT,
    SCALES_EXPONENT,    /* the byte e stands for 2^(e - 127) */
    SCALES_OVER_GLOBAL, /* an e4m3fn, divided by the matrix's global scale */
    SCALES_TIMES_GLOBAL,
};

/* X(ID, name, codes, their type, scales, their type, block). 0 leaves the choice to the job. */
#define FORMATS(X) X(FP8, "fp8", E4M3, TYPE_E4M3FN, FLOAT, TYPE_F32, 0) BLOCK_FORMATS(X)
#define BLOCK_FORMATS(X)                                                                           \
    X(NVFP4, "nvfp4", E2M1, TYPE_U8, OVER_GLOBAL, TYPE_E4M3FN, 16)                                 \
    X(MXFP4, "mxfp4", E2M1, TYPE_U8, EXPONENT, TYPE_U8, 32)                                        \
    X(MXFP8, "mxfp8", E4M3, TYPE_E4M3FN, EXPONENT, TYPE_U8, 32)                                    \
    X(INT4, "int4", OFFSET4, TYPE_U8, FLOAT, 0, 0)                                                 \
    X(INT8, "int8", SIGNED8, TYPE_I8, FLOAT, 0, 0)                                                 \
    X(INT8_PACKED, "int8_packed", OFFSET8, TYPE_U8, FLOAT, 0, 0)                                   \
    X(NVFP4_MODELOPT, "nvfp4_modelopt", E2M1, TYPE_U8, TIMES_GLOBAL, TYPE_E4M3FN, 16)

#define AS_FORMAT(id, ...) FORMAT_##id,
enum format { FORMATS(AS_FORMAT) FORMAT_END };

struct format_traits {
    enum codes codes;
    int code_type;
    enum scales scales;
    int scale_type;
    unsigned block;
};

PORTABLE struct format_traits format_traits(int format) {
    struct format_traits traits = {CODES_E4M3, TYPE_NONE, SCALES_FLOAT, TYPE_NONE, 0};
#define SELECT_FORMAT(id, name, codes, code_type, scales, scale_type, block)                       \
    if (format == FORMAT_##id) {                                                                   \
        struct format_traits row = {CODES_##codes, code_type, SCALES_##scales, scale_type, block}; \
        traits = row;                                                                              \
    }
    FORMATS(SELECT_FORMAT)
    return traits;
}

PORTABLE unsigned codes_in_byte(int format) {
    return format_traits(format).codes <= CODES_OFFSET4 ? 2 : 1;
}

PORTABLE bool format_is_written(int format) { return format != FORMAT_NVFP4_MODELOPT; }

PORTABLE bool format_has_global_scale(int format) {
    return format_traits(format).scales >= SCALES_OVER_GLOBAL;
}
