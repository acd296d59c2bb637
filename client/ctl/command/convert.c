#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/checkpoint/conversion.h"
#include "client/ctl/checkpoint/scaled.h"
#include "client/ctl/checkpoint/scheme.h"
#include "client/ctl/command/commands.h"
#include "client/ctl/operand/sink.h"

static bool check_options(const struct options *options) {
    if (!options->to && !is_named(options->arguments.items[0]) && !is_named(options->output))
        return misuse("convert needs --to TYPE");
    if (!scheme_of(options->scale))
        return true;
    if (options->scale < SCALE_NONE && options->to != GPUJOB_E4M3FN)
        return misuse("--scale converts to e4m3fn; going back, scales are found and applied");
    return (options->round <= GPUJOB_ROUND_NEAREST &&
            options->overflow <= GPUJOB_OVERFLOW_SATURATE) ||
           misuse("%s always rounds to nearest and saturates", scheme_of(options->scale)->option);
}

/* Saving and loading a named buffer need no --to. */
static bool find_target_type(const struct options *options, gpujob_type *type) {
    struct array named = {.type = options->to};
    const char *name = is_named(options->output) ? options->output : options->arguments.items[0];
    if (!options->to && !array_open_named(&named, name))
        return false;
    *type = named.type;
    return true;
}

/* Text goes straight to the target, unless it is to be scaled. */
static bool open_input(struct source *source, const struct options *options, gpujob_type type) {
    struct reading reading = source_reading(options);
    reading.text_job = options_job(options, GPUJOB_CONVERT);
    reading.text_job.output.type = scheme_of(options->scale) ? GPUJOB_F32 : type;
    return source_open(source, options->arguments.items[0], &reading);
}

static bool stream_array(struct source *source, const struct options *options,
                         const struct array *output, const struct scaled_tensor *scaled) {
    gpujob_job job = options_job(options, GPUJOB_CONVERT);
    bool is_rounded = source->is_text && !options->type;
    bool is_copy = is_rounded || (!options->to && source->array.type == output->type);
    return scaled->scales ? scaled_apply(scaled, job, output, &source->tallies)
                          : pipeline_run_one(is_copy ? COPY_JOB : job, output, &source->array,
                                             &source->tallies);
}

static bool convert_array(struct source *source, const struct options *options, gpujob_type type) {
    struct scaled_tensor scaled = {0};
    if (source->tensor && options->scale != SCALE_NONE &&
        (!check_scale_is_chosen(options->scale, type) ||
         !scaled_find(source->model, source->tensor, &scaled)))
        return false;
    struct sink sink;
    if (scaled.scales) {
        struct tensor *wide = scope_allocate(1, sizeof *wide);
        source->array.shape = scaled.shape;
        *wide = (struct tensor){scaled.name, .array = source->array};
        source->tensor = wide;
    }
    return sink_open(&sink, options->output, type, source->array.shape, options->style, source) &&
           stream_array(source, options, &sink.array, &scaled) &&
           sink_commit(&sink, &source->tallies);
}

/* One matrix and its scales make a checkpoint of their own. */
static bool quantize_array(const struct source *source, const struct options *options) {
    const char *name = source->tensor ? source->tensor->name : "weight";
    struct array matrix = source->array;
    if (matrix.buffer && (!array_place_on_device(&matrix) ||
                          !pipeline_run_one(COPY_JOB, &matrix, &source->array, NULL)))
        return false;
    return source_check_output(source, options->output) &&
           checkpoint_convert(checkpoint_of_array(name, &matrix), options);
}

bool run_convert(const struct options *options) {
    struct source source;
    gpujob_type type;
    if (!check_options(options) || !session_connect(options->endpoint) ||
        !find_target_type(options, &type) || !open_input(&source, options, type))
        return false;
    bool stays_checkpoint = source_is_checkpoint(&source) && options->to &&
                            (source.checkpoint->folders || source.checkpoint->tensor_count != 1 ||
                             (options->output && has_extension(options->output, ".safetensors")));
    if (stays_checkpoint)
        return checkpoint_convert(source.checkpoint, options);
    if (options->only.count || options->except.count)
        return misuse("--only and --except choose among the tensors of a checkpoint");
    if (!source_narrow_to_array(&source))
        return false;
    return scheme_of(options->scale) ? quantize_array(&source, options)
                                     : convert_array(&source, options, type);
}
