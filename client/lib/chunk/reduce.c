/* Reductions in chunks. The results, [outer, inner], are cut into blocks. Where a block's input
 * fits in a chunk, the block is one job. Otherwise each stretch of its length is reduced to exact
 * states, and those are merged, a round of stretches at a time, so that memory stays bounded. */
#include "client/lib/chunk/cuts.h"
#include "proto/number.h"
#include "proto/state.h"

enum {
    SHORTEST_RUN = 256,         /* bytes: gathering shorter runs wastes cache lines */
    SHORTEST_STORED_RUN = 4096, /* each costs a call */
    STATES_SHARE = 16,       /* a stretch's states take at most one part in this many of a chunk */
    GROUP_STATES = 32 << 20, /* bytes of states held at once */
};

struct reduce_cuts {
    const struct checked_job *job;
    uint64_t budget, state_bytes;
    uint64_t input_width, output_width; /* elements in one value, and in one result */
    uint64_t slabs, columns;            /* in a block, which has one slab or all columns */
    uint64_t blocks_across, blocks;
    uint64_t stretch, stretches; /* the values of a column in one chunk, and how many that makes */

    /* A group of blocks, and the round of their stretches that is under way. */
    uint64_t first_block, first_stretch, round_stretches;
    uint64_t block_bytes; /* of `states`: the merge of earlier rounds, then each stretch's */
    uint8_t *states;
};

struct result_block {
    uint64_t slab, slabs, column, columns;
};

static struct result_block block_at(const struct reduce_cuts *plan, uint64_t number) {
    const struct recipe *recipe = &plan->job->wire.recipe;
    uint64_t slab = number / plan->blocks_across * plan->slabs;
    uint64_t column = number % plan->blocks_across * plan->columns;
    return (struct result_block){slab, MIN(plan->slabs, recipe->outer - slab), column,
                                 MIN(plan->columns, recipe->inner - column)};
}

/* The index of a block's value that lies `along` its length. */
static uint64_t value_index(const struct reduce_cuts *plan, struct result_block block,
                            uint64_t along) {
    const struct recipe *whole = &plan->job->wire.recipe;
    return (block.slab * whole->length + along) * whole->inner + block.column;
}

static void take_input(const struct reduce_cuts *plan, struct result_block block, uint64_t first,
                       uint64_t length, struct job_chunk *chunk) {
    const struct recipe *whole = &plan->job->wire.recipe;
    uint64_t width = plan->input_width;
    uint64_t start = value_index(plan, block, first);
    chunk->first_state = start;
    chunk->states = (struct spacing){block.columns, whole->inner};
    uint64_t count = block.slabs * length * block.columns * width;
    narrow(&chunk->job, ROLE_INPUT, start * width, count);
    narrow(&chunk->job, ROLE_AUX, start * width, count);
    if (block.columns < whole->inner)
        chunk->spacings[ROLE_INPUT] = chunk->spacings[ROLE_AUX] =
            (struct spacing){block.columns * width, whole->inner * width};
}

static void set_extents(const struct reduce_cuts *plan, struct result_block block, uint64_t length,
                        struct job_chunk *chunk) {
    struct recipe *recipe = &chunk->job.wire.recipe;
    recipe->outer = block.slabs;
    recipe->length = length;
    recipe->inner = block.columns;
    chunk->first_result = block.slab * plan->job->wire.recipe.inner + block.column;
}

static void give_results(const struct reduce_cuts *plan, struct result_block block,
                         struct job_chunk *chunk) {
    struct recipe *recipe = &chunk->job.wire.recipe;
    narrow(&chunk->job, ROLE_OUTPUT, chunk->first_result * plan->output_width,
           block.slabs * block.columns * plan->output_width);
    if (recipe->round == ROUND_STOCHASTIC)
        recipe->seed = stochastic_seed_from(recipe->seed, chunk->first_result);
}

static void give_states(gpujob_array states, struct job_chunk *chunk) {
    struct recipe *recipe = &chunk->job.wire.recipe;
    set_array(&chunk->job, ROLE_OUTPUT, states);
    recipe->flags |= FLAG_TO_STATE;
    recipe->round = ROUND_DEFAULT;
    recipe->overflow = OVERFLOW_ERROR;
}

static void cut_block(const void *argument, uint64_t number, struct job_chunk *chunk) {
    const struct reduce_cuts *plan = argument;
    struct result_block block = block_at(plan, number);
    take_input(plan, block, 0, plan->job->wire.recipe.length, chunk);
    set_extents(plan, block, plan->job->wire.recipe.length, chunk);
    give_results(plan, block, chunk);
}

/* Rows of states, each with one for every column of a block of the group. */
static gpujob_array state_rows(const struct reduce_cuts *plan, uint64_t in_group, uint64_t first,
                               uint64_t rows) {
    uint64_t columns = block_at(plan, plan->first_block + in_group).columns;
    uint64_t row_bytes = columns * plan->state_bytes;
    return gpujob_plain(plan->states + in_group * plan->block_bytes + first * row_bytes, GPUJOB_U8,
                        rows * row_bytes);
}

static void cut_stretch(const void *argument, uint64_t number, struct job_chunk *chunk) {
    const struct reduce_cuts *plan = argument;
    uint64_t in_group = number / plan->round_stretches;
    uint64_t in_round = number % plan->round_stretches;
    struct result_block block = block_at(plan, plan->first_block + in_group);
    uint64_t first = (plan->first_stretch + in_round) * plan->stretch;
    uint64_t length = MIN(plan->stretch, plan->job->wire.recipe.length - first);
    take_input(plan, block, first, length, chunk);
    set_extents(plan, block, length, chunk);
    give_states(state_rows(plan, in_group, 1 + in_round, 1), chunk);
    chunk->job.wire.recipe.base += first;
}

static void cut_merge(const void *argument, uint64_t in_group, struct job_chunk *chunk) {
    const struct reduce_cuts *plan = argument;
    struct result_block block = block_at(plan, plan->first_block + in_group);
    bool has_earlier = plan->first_stretch;
    uint64_t rows = plan->round_stretches + has_earlier;
    set_array(&chunk->job, ROLE_INPUT, state_rows(plan, in_group, !has_earlier, rows));
    set_array(&chunk->job, ROLE_AUX, (gpujob_array){0});
    chunk->job.wire.recipe.flags |= FLAG_FROM_STATES;
    chunk->first_state =
        value_index(plan, block, (plan->first_stretch - has_earlier) * plan->stretch);
    chunk->states = (struct spacing){block.columns, plan->stretch * plan->job->wire.recipe.inner};
    set_extents(plan, block, rows, chunk);
    if (plan->first_stretch + plan->round_stretches < plan->stretches)
        give_states(state_rows(plan, in_group, 0, 1), chunk);
    else
        give_results(plan, block, chunk);
}

static void reduce_by_stretches(struct chunked_run *run, struct reduce_cuts *plan) {
    uint64_t row_bytes = plan->columns * plan->state_bytes;
    /* A merge also holds the earlier rounds' row, and its own output. */
    uint64_t longest_round = MIN(plan->stretches, plan->budget / row_bytes - 2);
    plan->block_bytes = (1 + longest_round) * row_bytes;
    uint64_t group = MIN(plan->blocks, GROUP_STATES / plan->block_bytes);
    plan->states = run_allocate(run, group * plan->block_bytes);

    for (plan->first_block = 0; plan->first_block < plan->blocks; plan->first_block += group) {
        uint64_t blocks = MIN(group, plan->blocks - plan->first_block);
        for (plan->first_stretch = 0; plan->first_stretch < plan->stretches && !run->stopped;
             plan->first_stretch += longest_round) {
            plan->round_stretches = MIN(longest_round, plan->stretches - plan->first_stretch);
            run_chunks(run, plan->job, blocks * plan->round_stretches, cut_stretch, plan);
            if (run->total.status != GPUJOB_BAD_STATE) /* else some states are missing */
                run_chunks(run, plan->job, blocks, cut_merge, plan);
        }
    }
    free(plan->states);
}

static void count_blocks(struct reduce_cuts *plan, uint64_t slabs, uint64_t columns) {
    plan->slabs = slabs;
    plan->columns = columns;
    plan->blocks_across = divide_up(plan->job->wire.recipe.inner, columns);
    plan->blocks = divide_up(plan->job->wire.recipe.outer, slabs) * plan->blocks_across;
}

void run_reduce(struct chunked_run *run, const struct checked_job *job) {
    const struct recipe *recipe = &job->wire.recipe;
    struct reduce_cuts plan = {
        .job = job,
        .state_bytes = MAX(state_size(recipe->op), 1),
        .input_width = recipe->flags & FLAG_FROM_STATES ? state_size(recipe->op) : 1,
        .output_width = job->wire.operands[ROLE_OUTPUT].count / (recipe->outer * recipe->inner),
    };
    uint64_t budget = plan.budget = chunk_budget(job_plain_bytes(job));
    uint64_t value_bytes =
        plain_bytes_of(job, ROLE_INPUT, plan.input_width) + plain_bytes_of(job, ROLE_AUX, 1);
    uint64_t column_bytes =
        recipe->length * value_bytes + plain_bytes_of(job, ROLE_OUTPUT, plan.output_width);
    uint64_t columns_that_fit = budget / MAX(column_bytes, 1);
    uint64_t stretch_columns = MIN(recipe->inner, budget / STATES_SHARE / plan.state_bytes);
    bool reads_slice = job->wire.operands[ROLE_INPUT].place == PLACE_BUFFER ||
                       job->wire.operands[ROLE_AUX].place == PLACE_BUFFER;

    if (columns_that_fit >= recipe->inner) {
        count_blocks(&plan, columns_that_fit / recipe->inner, recipe->inner);
        run_chunks(run, job, plan.blocks, cut_block, &plan);
    } else if (!value_bytes || (reads_slice && stretch_columns < recipe->inner)) {
        run_whole(run, job); /* a slice cannot be cut into columns */
    } else if (!reads_slice && columns_that_fit * value_bytes >=
                                   (job->stored_roles ? SHORTEST_STORED_RUN : SHORTEST_RUN)) {
        count_blocks(&plan, 1, columns_that_fit);
        run_chunks(run, job, plan.blocks, cut_block, &plan);
    } else {
        count_blocks(&plan, 1, stretch_columns);
        plan.stretch = (budget / plan.columns - plan.state_bytes) / value_bytes;
        plan.stretches = divide_up(recipe->length, plan.stretch);
        reduce_by_stretches(run, &plan);
    }
}
