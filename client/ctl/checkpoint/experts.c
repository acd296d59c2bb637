#include "client/ctl/checkpoint/experts.h"

#include "client/ctl/base/scope.h"

static const struct naming {
    const char *gate_up, *down;
} NAMINGS[] = {
    {".experts.gate_up_proj", ".experts.down_proj"},
    {".input_linear.weight", ".output_linear.weight"}, /* Granite */
};

struct stack {
    const char *parent;
    const struct naming *naming; /* NULL if the tensor is no stack */
    bool is_down;
};

static struct stack recognise(const struct tensor *tensor) {
    for (size_t i = 0; tensor->array.shape.rank == 3 && i < COUNT_OF(NAMINGS); i++) {
        bool is_down = has_extension(tensor->name, NAMINGS[i].down);
        if (is_down || has_extension(tensor->name, NAMINGS[i].gate_up))
            return (struct stack){module_of(module_of(tensor->name)), &NAMINGS[i], is_down};
    }
    return (struct stack){0};
}

const char *experts_first_module(const struct tensor *tensor) {
    struct stack stack = recognise(tensor);
    return stack.naming
               ? scope_print("%s.experts.0.%s_proj", stack.parent, stack.is_down ? "down" : "gate")
               : NULL;
}

/* The two stacks are [E, 2I, H] and [E, H, I], or both are transposed. No shapes fit both ways. */
static bool find_orientation(const struct model *model, const struct tensor *tensor,
                             struct stack stack, bool *transposed) {
    const struct tensor *gate_up =
        model_find(model, scope_print("%s%s", stack.parent, stack.naming->gate_up));
    const struct tensor *down =
        model_find(model, scope_print("%s%s", stack.parent, stack.naming->down));
    if (gate_up && down && gate_up->array.shape.rank == 3 && down->array.shape.rank == 3 &&
        tensor->array.shape.count > 0) {
        const uint64_t *first = gate_up->array.shape.sizes, *second = down->array.shape.sizes;
        *transposed = first[2] == 2 * second[1] && first[1] == second[2];
        if (*transposed || (first[1] == 2 * second[2] && first[2] == second[1]))
            return true;
    }
    return refuse("%s: these stacked experts, %s, lack the other projections that tell their "
                  "layout; name the model's whole folder, or leave them out with --except",
                  tensor->array.name, shape_text(tensor->array.shape));
}

bool experts_split(const struct model *model, const struct tensor *tensor, struct tensor **matrices,
                   size_t *count) {
    struct stack stack = recognise(tensor);
    bool transposed = false;
    if (!stack.naming || !find_orientation(model, tensor, stack, &transposed))
        return false;
    const uint64_t *sizes = tensor->array.shape.sizes;
    uint64_t parts = stack.is_down ? 1 : 2;
    *count = sizes[0] * parts;
    *matrices = scope_allocate(*count, sizeof **matrices);
    for (uint64_t i = 0; i < *count; i++) {
        struct tensor *matrix = &(*matrices)[i];
        struct array expert = array_at(&tensor->array, i / parts);
        expert = transposed ? array_transposed(&expert) : expert;
        uint64_t rows = expert.shape.sizes[0] / parts;
        matrix->name =
            scope_print("%s.experts.%ju.%s_proj.weight", stack.parent, (uintmax_t)(i / parts),
                        stack.is_down ? "down"
                        : i % 2       ? "up"
                                      : "gate");
        matrix->array = array_rows(&expert, i % parts * rows, rows);
        matrix->array.name = scope_print("%s (as %s)", tensor->array.name, matrix->name);
    }
    return true;
}
