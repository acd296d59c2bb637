/* Opens what the user names as an input: FILE, FILE:COLUMNS, CHECKPOINT:TENSOR, - or @name. */
#pragma once

#include "client/ctl/checkpoint/checkpoint.h"
#include "client/ctl/options.h"

struct reading {
    gpujob_type type;    /* of raw bytes and text, if the user gave one */
    bool type_is_shared; /* among several inputs, so this one may have another of its own */
    gpujob_job text_job; /* how text is rounded when no type was given; with no output type, f64 */
    struct text_form form; /* FILE:COLUMNS overrides its columns */
    struct words except;   /* may name weight files of a folder */
    bool except_is_shared; /* among several inputs, so this one may lack those files */
    bool any_order;        /* the elements' order does not matter */
};

struct source {
    struct array array;            /* unless this is a whole checkpoint */
    struct checkpoint *checkpoint; /* or NULL */
    const struct tensor *tensor;   /* the one chosen from it, or NULL */
    struct model *model;           /* that holds that one */
    const char *path;
    bool is_part; /* of its file: some columns, or one tensor */
    bool is_text;
    gpujob_result tallies; /* of rounding text */
};

struct reading source_reading(const struct options *options);

bool source_open(struct source *source, const char *argument, const struct reading *reading);

static inline bool source_is_checkpoint(const struct source *source) {
    return source->checkpoint && !source->tensor;
}

/* Takes a checkpoint's only tensor, and refuses one that has more. */
bool source_narrow_to_array(struct source *source);

/* Refuses an output that would replace the file of which only a part is read. */
bool source_check_output(const struct source *source, const char *output_path);
