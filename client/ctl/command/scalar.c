#include "client/ctl/base/scope.h"
#include "client/ctl/command/commands.h"
#include "client/ctl/format/text_cell.h"
#include "client/ctl/option_values.h"

#include <limits.h>

static bool parse_bit_pattern(const char *option, const char *text, gpujob_array *scalar) {
    const char *digits = strchr(text, ':') + 1;
    size_t width = CHAR_BIT * gpujob_type_size(scalar->type);
    struct number_option pattern;
    if (strncasecmp(digits, "0x", 2) != 0 || parse_whole_number(digits, &pattern))
        return misuse("%s %s: a bit pattern is written as bits:0x3f800000", option, text);
    scalar->bits = pattern.value;
    return pattern.value >> (width - 1) <= 1 ||
           misuse("%s %s: the pattern is wider than %s", option, text,
                  gpujob_type_name(scalar->type));
}

bool parse_scalar(const char *option, const char *text, gpujob_job job, gpujob_array *scalar,
                  gpujob_result *tallies, bool *exact) {
    *scalar = gpujob_scalar(job.output.type, 0);
    if (is_bit_pattern(text))
        return parse_bit_pattern(option, text, scalar);
    if (gpujob_type_is_float(job.output.type) && cell_is_hexadecimal(text))
        return misuse("%s %s may be a bit pattern or a number; write bits:%s or %sp0", option, text,
                      text, text);
    const char *number = text;
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        number = strcasecmp(text, "true") == 0 ? "1" : "0";
    gpujob_status status = gpujob_parse_number(number, &job, &scalar->bits, tallies, exact);
    if (status == GPUJOB_DOES_NOT_FIT)
        return refuse("%s %s does not fit %s; use --overflow saturate or a wider type", option,
                      text, gpujob_type_name(job.output.type));
    return status == GPUJOB_OK || misuse("%s: %s", option, gpujob_error()->message);
}
