#include "client/ctl/format/text.h"
#include "tests/fuzz/reader.h"

static const struct text_form FORMS[] = {
    {0},
    {.columns = "2"},
    {.columns = "b,a"},
    {.columns = "price", .decimal_comma = true},
    {.delimiter = ',', .skip_lines = 1},
    {.columns = "1-2", .thousands = ' ', .keeps_last_rows = true},
    {.thousands = '.'},
};

/* The input's length chooses the options. */
bool fuzz_reader(struct array *array) {
    uint64_t choice = array->file.size;
    gpujob_job job = {.output.type = choice % 2 ? GPUJOB_F64 : GPUJOB_I16};
    if (!text_read(array, &FORMS[choice % COUNT_OF(FORMS)], &job, choice % 3, &(gpujob_result){0}))
        return false;
    require_readable(array);
    return true;
}
