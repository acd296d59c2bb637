#include "client/ctl/format/foreign.h"

#include "client/ctl/base/scope.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *magic, *advice;
} FOREIGN_FORMATS[] = {
    {"PK\x03\x04", "a zip archive, such as PyTorch's pickle, .npz or .xlsx; save it as "
                   "safetensors, .npy or CSV"},
    {"\x80\x02\x8a\x0a\x6c\xfc", "a PyTorch pickle, not raw numbers; save it as safetensors"},
    {"\x89HDF\r\n", "an HDF5 file; save it as safetensors or .npy"},
    {"PAR1\x15", "a Parquet file; save it as .npy or CSV"},
    {"\xd0\xcf\x11\xe0\xa1\xb1", "an Excel workbook; save it as CSV"},
    {"MATLAB 5.0 MAT", "a MATLAB file; save it as .npy or CSV"},
    {"GGUF", "a GGUF file; use the model's safetensors"},
    {"version https:", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
};

static const char FOREIGN_EXTENSIONS[] =
    ".npz .pt .pth .ckpt .h5 .gguf .onnx .gz .raw .xlsx .mat .parquet";

/* A header's length, and the start of its JSON. Raw numbers, such as the i64 values 8 and 123, may
 * start with a length and a brace too, but hardly go on as text. */
static bool is_safetensors(const struct file *file) {
    struct {
        uint64_t length;
        char json[8];
    } start = {0};
    if (pread(file->descriptor, &start, sizeof start, 0) < 0 || start.length >= file->size)
        return false;
    return start.length >= strlen("{}") && start.json[0] == '{' &&
           !memchr(start.json, '\0',
                   start.length < sizeof start.json ? start.length : sizeof start.json) &&
           strchr("\"} \n", start.json[1]);
}

bool check_not_foreign(const struct file *file) {
    if (!has_extension(file->name, ".safetensors") && is_safetensors(file))
        return refuse("%s: this is safetensors, which is read from a file named *.safetensors",
                      file->name);
    for (size_t i = 0; i < COUNT_OF(FOREIGN_FORMATS); i++)
        if (file_starts_with(file, FOREIGN_FORMATS[i].magic))
            return refuse("%s: this is %s", file->name, FOREIGN_FORMATS[i].advice);
    return fnmatch("pytorch_model*.bin", basename(file->name), 0) != 0 ||
           refuse("%s: this is a PyTorch pickle, not raw numbers; save it as safetensors",
                  file->name);
}

/* Only as text: raw numbers may start with any of these bytes. */
bool check_may_be_text(const struct file *file) {
    if (file_starts_with(file, "\x1f\x8b") || file_starts_with(file, "\x28\xb5\x2f\xfd"))
        return refuse("%s: this is compressed; pipe it in through zcat or zstdcat", file->name);
    return !has_extension(file->name, ".json") ||
           refuse("%s: JSON is not read; save it as safetensors, .npy or CSV", file->name);
}

bool check_output_not_foreign(const char *path) {
    return !has_extension(path, FOREIGN_EXTENSIONS) ||
           misuse("%s: that format is not written; use .npy, .safetensors, .bin or text", path);
}

bool promises_array_format(const char *path) {
    return has_extension(path, ".npy .safetensors .bin .csv .tsv") ||
           has_extension(path, FOREIGN_EXTENSIONS);
}
