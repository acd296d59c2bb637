/* The element types, operations and modes, each listed once. A row's position is its number on the
 * wire and in gpujob.h, so new rows go last. Plain C that CUDA compiles too. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Marks logic that both backends compile. Inlining folds the type table away for a constant type.
 */
#ifdef __CUDACC__
#define PORTABLE static __host__ __device__ __forceinline__
#else
#define PORTABLE static inline __attribute__((always_inline, unused))
#endif

enum family {
    FAMILY_IEEE, /* infinities and NaNs in the top binade */
    FAMILY_FN,   /* no infinity; NaN is all ones */
    FAMILY_FNUZ, /* no infinity; NaN takes the place of -0 */
    FAMILY_SIGNED,
    FAMILY_UNSIGNED,
    FAMILY_BOOL,
};

/* X(ID, name, bytes, family, fraction bits, exponent bias, other names) */
#define TYPES(X)                                                                                   \
    X(F64, "f64", 8, FAMILY_IEEE, 52, 1023, "float64 double")                                      \
    X(F32, "f32", 4, FAMILY_IEEE, 23, 127, "float32 single torch.float")                           \
    X(F16, "f16", 2, FAMILY_IEEE, 10, 15, "float16 half")                                          \
    X(BF16, "bf16", 2, FAMILY_IEEE, 7, 127, "bfloat16")                                            \
    X(E4M3FN, "e4m3fn", 1, FAMILY_FN, 3, 7, "float8_e4m3fn f8_e4m3")                               \
    X(E5M2, "e5m2", 1, FAMILY_IEEE, 2, 15, "float8_e5m2 f8_e5m2")                                  \
    X(E4M3FNUZ, "e4m3fnuz", 1, FAMILY_FNUZ, 3, 8, "float8_e4m3fnuz f8_e4m3fnuz")                   \
    X(E5M2FNUZ, "e5m2fnuz", 1, FAMILY_FNUZ, 2, 16, "float8_e5m2fnuz f8_e5m2fnuz")                  \
    X(I8, "i8", 1, FAMILY_SIGNED, 0, 0, "int8 byte")                                               \
    X(I16, "i16", 2, FAMILY_SIGNED, 0, 0, "int16 short")                                           \
    X(I32, "i32", 4, FAMILY_SIGNED, 0, 0, "int32 intc torch.int")                                  \
    X(I64, "i64", 8, FAMILY_SIGNED, 0, 0, "int64 long longlong int_ intp")                         \
    X(U8, "u8", 1, FAMILY_UNSIGNED, 0, 0, "uint8 ubyte")                                           \
    X(U16, "u16", 2, FAMILY_UNSIGNED, 0, 0, "uint16 ushort")                                       \
    X(U32, "u32", 4, FAMILY_UNSIGNED, 0, 0, "uint32 uintc")                                        \
    X(U64, "u64", 8, FAMILY_UNSIGNED, 0, 0, "uint64 ulong ulonglong")                              \
    X(BOOL, "bool", 1, FAMILY_BOOL, 0, 0, "bool_")

/* clang-format off */
#define KINDS(X)                                                                                   \
    X(CONVERT, "convert") X(FILL, "fill") X(REDUCE, "reduce") X(ATOMIC, "atomic") X(SCALE, "scale")
/* clang-format on */

/* X(ID, name, the kinds of job that take it) */
#define OPS(X)                                                                                     \
    X(SUM, "sum", FOR(REDUCE))                                                                     \
    X(MEAN, "mean", FOR(REDUCE))                                                                   \
    X(VAR, "var", FOR(REDUCE))                                                                     \
    X(STD, "std", FOR(REDUCE))                                                                     \
    X(NORM, "norm", FOR(REDUCE))                                                                   \
    X(MIN, "min", FOR(REDUCE) | FOR(ATOMIC))                                                       \
    X(MAX, "max", FOR(REDUCE) | FOR(ATOMIC))                                                       \
    X(ABSMAX, "absmax", FOR(REDUCE))                                                               \
    X(ARGMIN, "argmin", FOR(REDUCE))                                                               \
    X(ARGMAX, "argmax", FOR(REDUCE))                                                               \
    X(STATS, "stats", FOR(REDUCE))                                                                 \
    X(ADD, "add", FOR(ATOMIC))                                                                     \
    X(AND, "and", FOR(ATOMIC))                                                                     \
    X(OR, "or", FOR(ATOMIC))                                                                       \
    X(XOR, "xor", FOR(ATOMIC))                                                                     \
    X(EXCHANGE, "exchange", FOR(ATOMIC))                                                           \
    X(CAS, "cas", FOR(ATOMIC))                                                                     \
    X(QUANTIZE, "quantize", FOR(SCALE))                                                            \
    X(QUANTIZE_WITH, "quantize_with", FOR(SCALE))                                                  \
    X(DEQUANTIZE, "dequantize", FOR(SCALE))                                                        \
    X(DOT, "dot", FOR(REDUCE))                                                                     \
    X(SQDIST, "sqdist", FOR(REDUCE))                                                               \
    X(DIST, "dist", FOR(REDUCE))                                                                   \
    X(MAXDIFF, "maxdiff", FOR(REDUCE))

#define ROUNDS(X)                                                                                  \
    X(NEAREST, "nearest") X(ZERO, "zero") X(UP, "up") X(DOWN, "down") X(STOCHASTIC, "stochastic")

#define OVERFLOWS(X) X(ERROR, "error") X(SATURATE, "saturate") X(IEEE, "ieee") X(WRAP, "wrap")

#define AS_TYPE(id, ...) TYPE_##id,
#define AS_KIND(id, ...) KIND_##id,
#define AS_OP(id, ...) OP_##id,
#define AS_ROUND(id, ...) ROUND_##id,
#define AS_OVERFLOW(id, ...) OVERFLOW_##id,
enum type { TYPE_NONE, TYPES(AS_TYPE) TYPE_END };
enum kind { KIND_NONE, KINDS(AS_KIND) KIND_END };
enum op { OP_NONE, OPS(AS_OP) OP_END };
enum round { ROUND_DEFAULT, ROUNDS(AS_ROUND) ROUND_END };
enum overflow { OVERFLOWS(AS_OVERFLOW) OVERFLOW_END };

struct type_traits {
    int bytes;
    enum family family;
    int fraction_bits;
    int bias;
};

/* The table's columns are packed into constants, three bits a row, or selected one by one. A switch
 * would put a tree of branches into every kernel that takes its type at run time. */
#define PACKED_BYTES(id, name, bytes, ...) | (uint64_t)((bytes)-1) << 3 * TYPE_##id
#define PACKED_FAMILY(id, name, bytes, family, ...) | (uint64_t)(family) << 3 * TYPE_##id
#define SELECT_FRACTION(id, name, bytes, family, bits, ...) | (type == TYPE_##id) * (bits)
#define SELECT_BIAS(id, name, bytes, family, bits, bias, ...) | (type == TYPE_##id) * (bias)

#define FITS_COLUMN(id, name, bytes, ...) &&(bytes) >= 1 && (bytes) <= 8
static_assert(true TYPES(FITS_COLUMN), "the packed column of sizes holds 1 to 8 bytes");
static_assert(3 * TYPE_END <= 64 && FAMILY_BOOL < 8,
              "the packed columns have room for 20 types and 8 families");

/* What is no type passes for u8. */
PORTABLE struct type_traits type_traits(int type) {
    unsigned shift = (unsigned)type < TYPE_END ? 3U * (unsigned)type : 0;
    struct type_traits traits = {
        (int)((0 TYPES(PACKED_BYTES)) >> shift & 7) + 1,
        (enum family)((FAMILY_UNSIGNED TYPES(PACKED_FAMILY)) >> shift & 7),
        0 TYPES(SELECT_FRACTION),
        0 TYPES(SELECT_BIAS),
    };
    return traits;
}

/* A small job asks this a dozen times, and on the host a table is quicker than the packed column.
 */
PORTABLE unsigned type_size(int type) {
#ifdef __CUDACC__
    return (unsigned)type_traits(type).bytes;
#else
#define LISTED_BYTES(id, name, bytes, ...) (bytes) - 1,
    static const uint8_t beyond_one[UINT8_MAX + 1] = {0, TYPES(LISTED_BYTES)};
    return beyond_one[(uint8_t)type] + 1U;
#endif
}

PORTABLE bool type_is_float(int type) { return type_traits(type).family <= FAMILY_FNUZ; }
PORTABLE bool type_is_signed_integer(int type) { return type_traits(type).family == FAMILY_SIGNED; }

/* The type that copies elements of this width bit for bit. */
PORTABLE int type_unsigned_of_size(unsigned bytes) {
    return bytes == 1 ? TYPE_U8 : bytes == 2 ? TYPE_U16 : bytes == 4 ? TYPE_U32 : TYPE_U64;
}

/* f64, i64 or u64: whichever holds every value of the type. */
PORTABLE int type_widest(int type) {
    return type_is_float(type) ? TYPE_F64 : type_is_signed_integer(type) ? TYPE_I64 : TYPE_U64;
}

/* f64, i64 or u64: what stands for values of both types where a result's type is chosen. */
PORTABLE int type_joint(int a, int b) {
    if (type_is_float(a) || type_is_float(b))
        return TYPE_F64;
    return type_is_signed_integer(a) || type_is_signed_integer(b) ? TYPE_I64 : TYPE_U64;
}

/* Whether a reduction reads a second operand, and works on the pairs of values at each index. */
PORTABLE bool op_takes_pairs(int op) { return op >= OP_DOT && op <= OP_MAXDIFF; }
