#include "proto/number.h"
#include "proto/validate_kind.h"

static bool check_scale_types(const struct job *job, struct failure *failure) {
    const struct recipe *recipe = &job->recipe;
    int input = job->operands[ROLE_INPUT].type;
    int output = job->operands[ROLE_OUTPUT].type;
    int code_type = format_traits(recipe->format).code_type;
    if (recipe->op == OP_DEQUANTIZE) {
        bool widens = type_is_float(output) && type_size(output) > 1;
        if (recipe->format != FORMAT_FP8)
            return widens ? check_type(job, ROLE_INPUT, code_type, failure)
                          : INVALID("dequantize gives f64, f32, f16 or bf16, not %s",
                                    type_name(output));
        return (widens && type_is_float(input) && type_size(input) == 1) ||
               INVALID("dequantize goes from an 8-bit float to a wider float, not from %s to %s",
                       type_name(input), type_name(output));
    }
    if (input != TYPE_F32 && input != TYPE_F16 && input != TYPE_BF16)
        return INVALID("quantize takes f32, f16 or bf16, not %s", type_name(input));
    if (recipe->round != ROUND_NEAREST || recipe->overflow > OVERFLOW_SATURATE)
        return INVALID("quantize always rounds to nearest and saturates");
    return check_type(job, ROLE_OUTPUT, code_type, failure);
}

static bool check_global_scale(const struct job *job, struct failure *failure) {
    const struct operand *global = &job->operands[ROLE_INDEX];
    const char *name = format_name(job->recipe.format);
    if (!format_has_global_scale(job->recipe.format))
        return global->place == PLACE_NONE || INVALID("%s has no global scale", name);
    uint64_t smallest_normal = 1 << type_traits(TYPE_F32).fraction_bits;
    bool divides = format_traits(job->recipe.format).scales == SCALES_OVER_GLOBAL;
    return (global->place == PLACE_SCALAR && global->type == TYPE_F32 &&
            global->bits >= (divides ? smallest_normal : 1) &&
            global->bits <= type_max_bits(TYPE_F32)) ||
           INVALID("%s needs its global scale, a positive and finite f32 scalar, as the index",
                   name);
}

static bool check_block_scale_type(const struct job *job, struct failure *failure) {
    int type = job->operands[ROLE_AUX].type, fixed = format_traits(job->recipe.format).scale_type;
    if (fixed)
        return check_type(job, ROLE_AUX, fixed, failure);
    if (job->recipe.op != OP_DEQUANTIZE)
        return type == TYPE_F32 ||
               check_type(job, ROLE_AUX, job->operands[ROLE_INPUT].type, failure);
    return type == TYPE_F32 || type == TYPE_F16 || type == TYPE_BF16 ||
           INVALID("the scales of integers are f32, f16 or bf16, not %s", type_name(type));
}

static bool settle_block(struct recipe *recipe, struct failure *failure) {
    const char *name = format_name(recipe->format);
    uint64_t fixed = format_traits(recipe->format).block, given = recipe->tile_columns;
    uint64_t usual = recipe->format == FORMAT_INT4 ? USUAL_INT4_BLOCK
                     : recipe->length              ? recipe->length
                                                   : BLOCK_MULTIPLE;
    uint64_t block = recipe->tile_columns = given ? given : fixed ? fixed : usual;
    if (recipe->tile_rows > 1)
        return INVALID("a block of %s lies within one row", name);
    if (fixed && block != fixed)
        return INVALID("a block of %s has %" PRIu64 " elements", name, fixed);
    if (block % BLOCK_MULTIPLE)
        return INVALID("a block of %s has a multiple of %d elements, not %" PRIu64, name,
                       BLOCK_MULTIPLE, block);
    if (recipe->format == FORMAT_INT4 && recipe->op != OP_DEQUANTIZE &&
        LARGEST_SEARCHED_BLOCK % block)
        return INVALID("quantize makes int4 blocks of 16, 32, 64 or 128 elements");
    return recipe->length % block == 0 ||
           INVALID("blocks of %" PRIu64 " do not divide rows of %" PRIu64 " elements", block,
                   recipe->length);
}

/* Rows then mean nothing more, so each block becomes one. */
static bool check_blocks(struct job *job, struct failure *failure) {
    struct recipe *recipe = &job->recipe;
    uint64_t values = times(recipe->outer, recipe->length);
    if (recipe->op == OP_QUANTIZE_WITH ||
        (recipe->op == OP_QUANTIZE && !format_is_written(recipe->format)))
        return INVALID("%s does not make %s", op_name(recipe->op), format_name(recipe->format));
    if (!settle_block(recipe, failure))
        return false;
    recipe->tile_rows = 1;
    recipe->length = recipe->tile_columns;
    recipe->outer = values / recipe->length;
    return check_scale_types(job, failure) && check_block_scale_type(job, failure) &&
           check_count(job, ROLE_INPUT, operand_elements(recipe, ROLE_INPUT, values), failure) &&
           check_count(job, ROLE_OUTPUT, operand_elements(recipe, ROLE_OUTPUT, values), failure) &&
           check_count(job, ROLE_AUX, recipe->outer, failure);
}

bool validate_scale(struct job *job, struct failure *failure) {
    struct recipe *recipe = &job->recipe;
    if (recipe->format >= FORMAT_END)
        return INVALID("unknown format %u", recipe->format);
    uint64_t inputs = job->operands[ROLE_INPUT].count;
    resolve_extents(recipe,
                    inputs * (recipe->op == OP_DEQUANTIZE ? codes_in_byte(recipe->format) : 1));
    if (recipe->inner > 1)
        return INVALID("a scale job's matrix has no inner extent");
    recipe->inner = 1;
    if (recipe->flags & FLAG_NO_SEARCH && recipe->op != OP_QUANTIZE)
        return INVALID("only quantize takes the flag no_search");
    if (!check_global_scale(job, failure))
        return false;
    if (recipe->format != FORMAT_FP8)
        return check_blocks(job, failure);
    uint64_t all_rows = recipe->outer + !recipe->outer;
    uint64_t all_columns = recipe->length + !recipe->length;
    uint64_t rows = recipe->tile_rows = recipe->tile_rows ? recipe->tile_rows : all_rows;
    uint64_t columns = recipe->tile_columns =
        recipe->tile_columns ? recipe->tile_columns : all_columns;
    bool usual_tile = (columns == all_columns && (rows == 1 || rows == all_rows)) ||
                      (rows == SCALE_BLOCK && columns == SCALE_BLOCK);
    if (recipe->op == OP_QUANTIZE && !usual_tile)
        return INVALID("quantize finds a scale for the tensor, each row or each 128 x 128 block");
    uint64_t elements = times(recipe->outer, recipe->length);
    uint64_t tiles = times(divide_up(recipe->outer, rows), divide_up(recipe->length, columns));
    return check_scale_types(job, failure) && check_type(job, ROLE_AUX, TYPE_F32, failure) &&
           check_count(job, ROLE_INPUT, elements, failure) &&
           check_count(job, ROLE_OUTPUT, elements, failure) &&
           check_count(job, ROLE_AUX, tiles, failure);
}
