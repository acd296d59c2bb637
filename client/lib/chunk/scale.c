/* Scale jobs are cut between bands. A band is the rows that share a row of scales. */
#include "client/lib/chunk/cuts.h"
#include "proto/number.h"

static const uint64_t DEVICE_SHARE = 256 << 20; /* bytes of bands that go to the device at once */

static uint64_t tiles_across(const struct recipe *recipe) {
    return divide_up(recipe->length, recipe->tile_columns);
}

static void take_bands(struct checked_job *job, uint64_t first, uint64_t count) {
    struct recipe *recipe = &job->wire.recipe;
    uint64_t row = first * recipe->tile_rows;
    uint64_t rows = MIN(count * recipe->tile_rows, recipe->outer - row);
    for (int role = ROLE_INPUT; role <= ROLE_OUTPUT; role++) {
        uint64_t length = operand_elements(recipe, role, recipe->length);
        narrow(job, role, row * length, rows * length);
    }
    narrow(job, ROLE_AUX, first * tiles_across(recipe),
           divide_up(rows, recipe->tile_rows) * tiles_across(recipe));
    recipe->outer = rows;
    recipe->base += row * recipe->length;
}

static void cut_bands(const void *bands_each, uint64_t number, struct job_chunk *chunk) {
    uint64_t count = *(const uint64_t *)bands_each;
    take_bands(&chunk->job, number * count, count);
}

/* The scale of a whole is that of its largest magnitude alone. Where that is not finite any scale
 * will do, since the job then only counts its offenders. */
static void find_scale(struct chunked_run *run, const struct checked_job *job) {
    gpujob_array input = job_array(job, ROLE_INPUT);
    uint64_t largest = 0;
    uint8_t quantized;
    gpujob_array peak = gpujob_plain(&largest, input.type, 1);
    struct checked_job search = own_job(run, KIND_REDUCE, peak, input);
    search.wire.recipe.op = OP_ABSMAX;
    search.wire.recipe.outer = search.wire.recipe.inner = 1;
    search.wire.recipe.length = input.count;
    run_reduce(run, &search);
    if (number_decode((int)input.type, largest).category != NUMBER_FINITE)
        largest = 0;

    struct checked_job one =
        own_job(run, KIND_SCALE, gpujob_plain(&quantized, GPUJOB_E4M3FN, 1), peak);
    one.wire.recipe.op = OP_QUANTIZE;
    set_array(&one, ROLE_AUX, job_array(job, ROLE_AUX));
    gpujob_result before = run->total;
    run_chunks(run, &one, 1, NULL, NULL);
    if (!run->stopped)
        run->total = before; /* that value will be tallied again */
}

static void scale_one_tile(struct chunked_run *run, struct checked_job *job) {
    if (job->wire.recipe.op == OP_QUANTIZE) {
        find_scale(run, job);
        job->wire.recipe.op = OP_QUANTIZE_WITH;
    }
    run_elements(run, job);
}

void run_scale(struct chunked_run *run, const struct checked_job *job) {
    const struct recipe *recipe = &job->wire.recipe;
    uint64_t bands = divide_up(recipe->outer, recipe->tile_rows);
    struct checked_job band = *job;
    take_bands(&band, 0, 1);
    uint64_t band_bytes = job_plain_bytes(&band);
    uint64_t budget = chunk_budget(job_plain_bytes(job));
    bool one_tile = tiles_across(recipe) == 1 && recipe->format == FORMAT_FP8;
    if (band_bytes <= (one_tile && bands == 1 ? budget : LARGEST_CHUNK)) {
        uint64_t bands_each = MAX(1, budget / band_bytes);
        run_chunks(run, job, divide_up(bands, bands_each), cut_bands, &bands_each);
        return;
    }
    uint64_t bands_each = one_tile ? 1 : MAX(1, DEVICE_SHARE / band_bytes);
    for (uint64_t first = 0; first < bands && !run->stopped; first += bands_each) {
        band = *job;
        take_bands(&band, first, bands_each);
        if (one_tile)
            scale_one_tile(run, &band);
        else
            run_whole(run, &band);
    }
}
