#include "client/ctl/base/scope.h"
#include "client/ctl/command/commands.h"

static const char OVERVIEW[] =
    "Usage: gpujobctl COMMAND [OPTIONS]\n"
    "Runs exact array jobs on files and named buffers, through gpujobd.\n"
    "\n"
    "  submit convert   change the type of an array or a checkpoint\n"
    "  submit fill      make or overwrite an array with one value\n"
    "  submit reduce    sum an array, or find its extremes or statistics\n"
    "  submit atomic    scatter updates into an array, or bin points\n"
    "  compare          measure how far one checkpoint or array is from another\n"
    "  buffer           create, list, accept and remove named buffers\n"
    "  status           show the daemon's state\n"
    "  batch            run many commands over one connection\n"
    "\n"
    "Examples:\n"
    "  seq 100 | gpujobd -- gpujobctl submit reduce --op sum -\n"
    "  gpujobctl submit convert --to bf16 model/ -o model-bf16/\n"
    "  gpujobctl submit reduce --op stats --require-finite model.safetensors\n"
    "  gpujobctl submit convert --help\n"
    "\n"
    "Exit status: 0 done, 1 the job or a file failed, 2 usage, 3 no daemon,\n"
    "4 device error, 5 timed out, 6 a requested check found bad values.\n";

static const char COMMON_OPTIONS[] =
    "\n"
    "  --endpoint DIR        the daemon's folder; else $GPUJOB_ENDPOINT, or the default\n"
    "  --timeout SECONDS     give up after this long, with exit status 5\n"
    "  -h, --help            --version\n";

static const struct {
    int commands;
    const char *text;
} SECTIONS[] = {
    {COMMAND_CONVERT,
     "Usage: gpujobctl submit convert --to TYPE INPUT [-o OUTPUT]\n"
     "Rounds each value once. INPUT may be a .safetensors file or a model folder.\n"
     "\n"
     "  --to TYPE           the result's type; a named buffer's own is the default\n"
     "  --to FORMAT         quantize: nvfp4, mxfp4, mxfp8, w4a16 or w8a8\n"
     "  --no-search         take compressed-tensors' scales instead of the best ones\n"
     "  --scale KIND        scaled FP8: what shares one scale\n"
     "  --only PATTERN      convert only the tensors that match; may be repeated\n"
     "  --except PATTERN    leave the tensors that match alone; may be repeated\n"
     "\n"
     "Examples:\n"
     "  gpujobctl submit convert --to f16 weights.npy -o half.npy\n"
     "  gpujobctl submit convert --to bf16 --except '*norm*' model/ -o model-bf16/\n"
     "  gpujobctl submit convert --to e4m3fn --scale row model/ -o model-fp8/\n"
     "  gpujobctl submit convert --to nvfp4 model/ -o model-nvfp4/\n"
     "  echo 0.1 | gpujobctl submit convert --to bf16 --bits -\n"},
    {COMMAND_FILL,
     "Usage: gpujobctl submit fill --type TYPE --value V [-o OUTPUT]\n"
     "Writes a value into a new array of zeros, or in place into @name.\n"
     "\n"
     "  --value V           a number, or a bit pattern such as bits:0x3f800000\n"
     "  --count N           how many values; 1, or all that fit --shape or @name\n"
     "  --offset N          the index of the first\n"
     "  --stride N          the step from one to the next\n"
     "  --shape A,B         the new array's shape; else it ends with the last value\n"
     "\n"
     "Examples:\n"
     "  gpujobctl submit fill --type f32 --value 1 --count 1000 -o ones.npy\n"
     "  gpujobctl submit fill --type f64 --value 1 --shape 3,3 --stride 4 -o eye.csv\n"
     "  gpujobctl submit fill --value 0 -o @histogram\n"},
    {COMMAND_REDUCE,
     "Usage: gpujobctl submit reduce --op OP INPUT [INPUT] [-o OUTPUT]\n"
     "\n"
     "  --op OP             what to compute; dot, sqdist, dist and maxdiff take two inputs\n"
     "  --to TYPE           the result's type\n"
     "  --axis K            reduce along one axis; -1 is the last\n"
     "  --skip-nan          leave NaNs out\n"
     "  --ddof N            var, std and stats divide by the count less N\n"
     "  --require-finite    stats: exit with 6 on NaN or infinity\n"
     "  --only PATTERN      stats of a checkpoint: only the tensors that match\n"
     "  --except PATTERN    stats of a checkpoint: all but the tensors that match\n"
     "  --state             write the exact state instead of the result\n"
     "  --merge             the inputs, one or more, are exact states\n"
     "  --base N            argmin, argmax: the index of this part's first value\n"
     "\n"
     "Examples:\n"
     "  gpujobctl submit reduce --op mean --column price sales.csv\n"
     "  gpujobctl submit reduce --op stats --require-finite model/\n"
     "  gpujobctl submit reduce --op dot sales.csv:price sales.csv:amount\n"
     "  gpujobctl submit reduce --op sum --state part1.npy -o state1.npy\n"
     "  gpujobctl submit reduce --op sum --merge state1.npy state2.npy\n"},
    {COMMAND_ATOMIC,
     "Usage: gpujobctl submit atomic --op OP --index INDICES (--values VALUES | --value V)\n"
     "                               TARGET [-o OUTPUT]\n"
     "Gives a file's updated array and leaves the file alone; updates @name in place.\n"
     "\n"
     "  --op OP             how an update changes its element\n"
     "  --index INDICES     flat indices into TARGET, or with --range, points\n"
     "  --index-type TYPE   their type, as raw bytes or text; for text i64, or f64\n"
     "  --values VALUES     a value for each update\n"
     "  --value V           one value for all\n"
     "  --expected V, --expected-values VALUES\n"
     "                      cas: what an element must hold to be replaced\n"
     "  --fetch OLD         write each update's old value; the order is unspecified\n"
     "  --relaxed           allow any order and grouping, for speed\n"
     "  --rows              an index or a point picks a row of TARGET; VALUES is [n, width]\n"
     "  --skip-nan          leave out the values that are NaN\n"
     "  --range LO:HI       bin points; give this or --edges for each axis of TARGET\n"
     "  --edges FILE        the edges of an uneven axis\n"
     "  --flow              each axis's first and last places take the points outside it\n"
     "\n"
     "Examples:\n"
     "  gpujobctl submit atomic --op add --index at.npy --value 1 counts.npy -o new.npy\n"
     "  gpujobctl submit atomic --op add --index hits.csv:x,y --values hits.csv:energy \\\n"
     "      --range 0:1 --range -1:1 @histogram\n"},
    {COMMAND_CREATE | COMMAND_LIST | COMMAND_ACCEPT | COMMAND_REMOVE,
     "Usage: gpujobctl buffer create NAME --type TYPE (--count N | --shape A,B)\n"
     "                               [--mode MODE] [--group GROUP] [--rounded]\n"
     "       gpujobctl buffer list [--json]\n"
     "       gpujobctl buffer accept NAME\n"
     "       gpujobctl buffer remove NAME\n"
     "A named buffer is GPU memory that jobs use as @NAME. It starts as zeros, and is\n"
     "private unless MODE, such as 660, opens it to GROUP. accept lets jobs read it again\n"
     "after a write to it was cut short. Adds into a float buffer give exact totals, which\n"
     "can take about 10 bytes and the type's own size more for each element, and more\n"
     "for outliers; one that is --rounded rounds after each job.\n"
     "\n"
     "Examples:\n"
     "  gpujobctl buffer create histogram --type f64 --shape 256,256\n"
     "  gpujobctl submit convert @histogram -o saved.npy\n"
     "  gpujobctl submit convert saved.npy -o @histogram\n"},
    {COMMAND_COMPARE,
     "Usage: gpujobctl compare A B\n"
     "Gives the largest difference and the relative error of each tensor and of the\n"
     "whole, with any scales applied. A and B are model folders, files or arrays.\n"
     "\n"
     "  --tolerance X       exit with 6 if a tensor's error is larger, or one is missing\n"
     "  --only PATTERN      compare only the tensors that match; may be repeated\n"
     "  --except PATTERN    leave out the tensors that match; may be repeated\n"
     "  --type TYPE         of raw bytes and text\n"
     "  --json              print JSON\n"
     "\n"
     "Examples:\n"
     "  gpujobctl compare model/ model-nvfp4/\n"
     "  gpujobctl compare --tolerance 0.01 weights.npy half.npy\n"},
    {COMMAND_STATUS,
     "Usage: gpujobctl status [--json | --prometheus]\n"
     "Shows the device, memory, queue, launches, latencies, errors, clients and buffers.\n"
     "\n"
     "Example:\n"
     "  gpujobctl status --prometheus > gpujob.prom\n"},
    {COMMAND_BATCH,
     "Usage: gpujobctl batch [--keep-going] [FILE]\n"
     "Runs a command from each line of FILE or standard input, in order, and stops at the\n"
     "first that fails unless --keep-going is given. `submit` may be left out.\n"
     "\n"
     "Example:\n"
     "  for file in *.npy; do echo \"reduce --op sum '$file'\"; done | gpujobctl batch\n"},
    {JOBS, "\n"
           "An input or output is a .npy, .safetensors, .bin (raw) or text file, - or @name.\n"
           "MODEL:NAME is one tensor, and FILE:A,B some columns of text.\n"
           "\n"
           "  -o, --output OUTPUT   without it the result is printed, one value a line\n"
           "  --type TYPE           the type of raw bytes and of text\n"
           "  --round ROUNDING      the default is nearest, and for integers zero\n"
           "  --seed N              for stochastic rounding\n"
           "  --overflow OVERFLOW   what a value that does not fit becomes; by default an error\n"
           "  --bits                print bit patterns\n"
           "  --json                print one JSON object\n"},
    {READERS, "  --column A,B          columns of text, by name, number from 1 or range: 2-9\n"
              "  --delimiter D         what splits them\n"
              "  --decimal-comma       1,5 is one and a half\n"
              "  --thousands MARK      what groups digits, as in 1,234\n"
              "  --skip-lines N        pass over the first N lines\n"},
};

/* Completion reads these lines. */
static const struct {
    int commands;
    gpujob_list list; /* the library's, where there are no words */
    const char *placeholder, *words;
} CHOICES[] = {
    {COMMAND_REDUCE, GPUJOB_LIST_REDUCE_OPS, "OP", NULL},
    {COMMAND_ATOMIC, GPUJOB_LIST_ATOMIC_OPS, "OP", NULL},
    {JOBS | COMMAND_COMPARE | COMMAND_CREATE, GPUJOB_LIST_TYPES, "TYPE", NULL},
    {COMMAND_CONVERT, .placeholder = "KIND", "tensor row block none"},
    {JOBS, GPUJOB_LIST_ROUNDS, "ROUNDING", NULL},
    {JOBS, GPUJOB_LIST_OVERFLOWS, "OVERFLOW", NULL},
    {READERS, .placeholder = "D", ", ; | : tab space"},
    {READERS, .placeholder = "MARK", ", . ' space none"},
};

static void print_choices(enum command command) {
    const char *gap = "\n", *name;
    for (size_t i = 0; i < COUNT_OF(CHOICES); i++) {
        if (!(CHOICES[i].commands & (int)command))
            continue;
        printf("%s%s is one of:", gap, CHOICES[i].placeholder);
        if (CHOICES[i].words)
            printf(" %s", CHOICES[i].words);
        for (size_t n = 0; !CHOICES[i].words && (name = gpujob_listed_name(CHOICES[i].list, n));
             n++)
            printf(" %s", name);
        putchar('\n');
        gap = "";
    }
}

void print_help(enum command command) {
    if (command == COMMAND_NONE)
        fputs(OVERVIEW, stdout);
    for (size_t i = 0; i < COUNT_OF(SECTIONS); i++)
        if (SECTIONS[i].commands & (int)command)
            fputs(SECTIONS[i].text, stdout);
    fputs(COMMON_OPTIONS, stdout);
    print_choices(command);
}
