#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/command/commands.h"
#include "client/ctl/command/stats.h"
#include "client/ctl/operand/sink.h"
#include "client/ctl/stream/pipeline.h"

#include <stdlib.h>

struct plan {
    gpujob_job job;
    struct source source, second; /* the second is for an operation on pairs */
    gpujob_type value_type;       /* of the inputs, or of what went into their states */
    struct shape results;
};

static bool takes_pairs(gpujob_op op) { return op >= GPUJOB_DOT && op <= GPUJOB_MAXDIFF; }

static bool check_inputs(const struct options *options, gpujob_op op) {
    struct words inputs = options->arguments;
    size_t needed = takes_pairs(op) ? 2 : 1;
    if (options->merge)
        return !options->axis || misuse("--merge does not take --axis");
    if (inputs.count > needed)
        return misuse("reduce has one argument too many: %s", inputs.items[needed]);
    if (inputs.count < needed)
        return misuse("%s needs two inputs", options->op);
    return needed == 1 || strcmp(inputs.items[0], "-") != 0 || strcmp(inputs.items[1], "-") != 0 ||
           misuse("only one input can be standard input");
}

static bool check_options(const struct options *options, gpujob_op *op) {
    if (!options->op)
        return misuse("reduce needs --op OP");
    if (gpujob_parse_op(options->op, GPUJOB_REDUCE, op) != GPUJOB_OK)
        return misuse("--op: %s", gpujob_error()->message);
    bool has_spread = *op == GPUJOB_VAR || *op == GPUJOB_STD || *op == GPUJOB_STATS;
    if (!check_inputs(options, *op))
        return false;
    if (options->ddof.given && !has_spread)
        return misuse("--ddof applies to var, std and stats");
    if (options->base.given && (options->merge || (*op != GPUJOB_ARGMIN && *op != GPUJOB_ARGMAX)))
        return misuse("--base applies to the values that argmin and argmax read");
    if (options->require_finite && (*op != GPUJOB_STATS || options->state))
        return misuse("--require-finite applies to the result of --op stats");
    if ((options->state || *op == GPUJOB_STATS) &&
        (options->to || options->round || options->overflow))
        return misuse("%s takes no --to, --round or --overflow",
                      options->state ? "--state" : "stats");
    if (*op == GPUJOB_STATS && !options->state && options->style.bits)
        return misuse("stats does not take --bits");
    const char *output = options->output ? options->output : "";
    return !options->state || has_extension(output, ".npy .safetensors") ||
           (has_extension(output, ".bin") && !options->axis) ||
           misuse("--state needs -o with a .npy or .safetensors file, or .bin without --axis");
}

static bool plan_axis(struct plan *plan, const char *text) {
    struct shape shape = plan->source.array.shape;
    char *end;
    long axis = strtol(text, &end, 10), rank = (long)shape.rank;
    if (*end)
        return misuse("--axis %s: it must be a whole number", text);
    if (axis < -rank || axis >= rank)
        return refuse("%s: there is no axis %s in its shape %s", plan->source.array.name, text,
                      shape_text(shape));
    axis += axis < 0 ? rank : 0;
    uint64_t kept[ARRAY_MAX_RANK];
    plan->job.length = shape.sizes[axis];
    for (long i = 0; i < rank; i++) {
        if (i == axis)
            continue;
        kept[i - (i > axis)] = shape.sizes[i];
        *(i < axis ? &plan->job.outer : &plan->job.inner) *= shape.sizes[i];
    }
    return shape_make(&plan->results, shape.rank - 1, kept);
}

/* An array of states has them along its last axis. A vector may hold several, one after another, as
 * `cat` joins them; they are all merged. */
static bool open_states(struct source *source, const char *argument, gpujob_op op,
                        struct shape *results) {
    uint64_t state_size = gpujob_state_size(op);
    if (!source_open(source, argument,
                     &(struct reading){.type = GPUJOB_U8, .type_is_shared = true}) ||
        !source_narrow_to_array(source))
        return false;
    struct shape shape = source->array.shape;
    if (source->array.type != GPUJOB_U8 || shape.count == 0 || shape.count % state_size != 0 ||
        (shape.rank > 1 && shape.sizes[shape.rank - 1] != state_size))
        return refuse("%s: does not hold exact states of %s; --state writes them", argument,
                      gpujob_op_name(op));
    return shape_make(results, shape.rank - 1, shape.sizes);
}

static bool append_array(struct file *file, const struct array *array) {
    struct array end = {array->name, array->type, array->shape, *file, .offset = file->size};
    file->size += array_bytes(array);
    return pipeline_run_one(COPY_JOB, &end, array, NULL);
}

static bool append_states(struct plan *plan, const char *argument) {
    INNER_SCOPE; /* there may be more files than descriptors */
    struct source part;
    struct shape results;
    if (!open_states(&part, argument, plan->job.op, &results))
        return false;
    if (!shape_equals(results, plan->results))
        return refuse("%s: its states are for results of shape %s, and those before it for %s",
                      argument, shape_text(results), shape_text(plan->results));
    return append_array(&plan->source.array.file, &part.array);
}

static bool plan_merge(struct plan *plan, struct words inputs) {
    struct array *all = &plan->source.array;
    uint64_t state_size = gpujob_state_size(plan->job.op);
    struct source part;
    if (!open_states(&part, inputs.items[0], plan->job.op, &plan->results) ||
        !file_scratch(&all->file, inputs.count * array_bytes(&part.array)) ||
        !append_array(&all->file, &part.array))
        return false;
    for (size_t i = 1; i < inputs.count; i++)
        if (!append_states(plan, inputs.items[i]))
            return false;
    *all = (struct array){inputs.count == 1 ? inputs.items[0] : "the states", GPUJOB_U8,
                          shape_of_vector(all->file.size), .file = all->file};
    uint64_t results = plan->job.inner = plan->results.count;
    plan->job.length = all->shape.count / state_size / results;
    void *state = scope_allocate(state_size, 1);
    for (uint64_t i = 0; i < plan->job.length; i++) {
        if (!array_read(all, i * results * state_size, state_size, state))
            return false;
        gpujob_type type = gpujob_state_type(state);
        plan->value_type =
            i && type != plan->value_type ? gpujob_joint_type(type, plan->value_type) : type;
    }
    return plan->value_type ||
           refuse("%s: does not hold exact states; --state writes them", inputs.items[0]);
}

static bool open_input(struct plan *plan, const struct options *options) {
    if (options->merge)
        return plan_merge(plan, options->arguments);
    struct reading reading = source_reading(options);
    gpujob_op op = plan->job.op;
    reading.any_order =
        !options->axis && op != GPUJOB_ARGMIN && op != GPUJOB_ARGMAX && !takes_pairs(op);
    reading.type_is_shared = takes_pairs(op);
    return source_open(&plan->source, options->arguments.items[0], &reading) &&
           (!takes_pairs(op) || source_open(&plan->second, options->arguments.items[1], &reading));
}

static bool narrow_input(struct source *source) {
    if (!source_narrow_to_array(source))
        return false;
    if (source->tensor && is_fp8(source->array.type))
        note("%s is read as stored, without any scales; convert applies them", source->array.name);
    return true;
}

static bool plan_pairs(struct plan *plan, const struct options *options) {
    const struct array *a = &plan->source.array, *b = &plan->second.array;
    if (!narrow_input(&plan->second) || !source_check_output(&plan->second, options->output))
        return false;
    gpujob_result_merge(&plan->source.tallies, &plan->second.tallies, &plan->job);
    plan->value_type = gpujob_joint_type(a->type, b->type);
    plan->job.aux = operand_of(b);
    return shape_equals(a->shape, b->shape) ||
           refuse("%s needs inputs of one shape, but %s has %s and %s has %s", options->op, a->name,
                  shape_text(a->shape), b->name, shape_text(b->shape));
}

static bool plan_array(struct plan *plan, const struct options *options) {
    if (options->only.count || options->except.count)
        return misuse("--only and --except choose among the tensors of a checkpoint, for stats");
    if (options->merge)
        return true;
    if (!narrow_input(&plan->source))
        return false;
    plan->value_type = plan->source.array.type;
    if (takes_pairs(plan->job.op) && !plan_pairs(plan, options))
        return false;
    plan->job.length = plan->source.array.shape.count;
    return options->axis ? plan_axis(plan, options->axis) : shape_make(&plan->results, 0, NULL);
}

/* With no results there is nothing to do, and extents of 0 would stand for the whole input. */
static bool run_plan(struct plan *plan, gpujob_array output) {
    plan->job.output = output;
    return !output.count ||
           pipeline_run_one(plan->job, NULL, &plan->source.array, &plan->source.tallies);
}

static bool run_stats(struct plan *plan, const struct options *options) {
    gpujob_stats *stats = scope_allocate(plan->results.count, sizeof *stats);
    gpujob_array words = gpujob_stats_array(stats);
    words.count *= plan->results.count;
    return run_plan(plan, words) &&
           report_array_stats(&plan->source, plan->value_type, stats, plan->results, options);
}

/* Each state lies along a new last axis. */
static bool shape_of_states(const struct plan *plan, struct shape *shape) {
    uint64_t sizes[ARRAY_MAX_RANK + 1];
    memcpy(sizes, plan->results.sizes, plan->results.rank * sizeof *sizes);
    sizes[plan->results.rank] = gpujob_state_size(plan->job.op);
    return shape_make(shape, plan->results.rank + 1, sizes) ||
           refuse("there would be too many results");
}

static bool run_to_sink(struct plan *plan, const struct options *options) {
    gpujob_type type =
        options->to ? options->to : gpujob_result_type(plan->job.op, plan->value_type);
    struct shape shape = plan->results;
    struct sink sink;
    return (!options->state || shape_of_states(plan, &shape)) &&
           sink_open(&sink, options->output, options->state ? GPUJOB_U8 : type, shape,
                     options->style, &plan->source) &&
           run_plan(plan, operand_of(&sink.array)) && sink_commit(&sink, &plan->source.tallies);
}

bool run_reduce(const struct options *options) {
    struct plan plan = {.job = options_job(options, GPUJOB_REDUCE)};
    plan.job.outer = plan.job.inner = 1;
    plan.job.ddof = options->ddof.value;
    plan.job.base = options->base.value;
    plan.job.flags = (options->skip_nan ? GPUJOB_SKIP_NAN : 0) |
                     (options->state ? GPUJOB_TO_STATE : 0) |
                     (options->merge ? GPUJOB_FROM_STATES : 0);
    if (!check_options(options, &plan.job.op) || !session_connect(options->endpoint) ||
        !open_input(&plan, options))
        return false;
    bool gives_stats = plan.job.op == GPUJOB_STATS && !options->state;
    if (gives_stats && !options->axis && source_is_checkpoint(&plan.source))
        return report_checkpoint_stats(plan.source.checkpoint, plan.job, options);
    return plan_array(&plan, options) &&
           (gives_stats ? run_stats(&plan, options) : run_to_sink(&plan, options));
}
