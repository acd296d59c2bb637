#include "client/lib/spoilage.h"

#include "proto/validate.h"

void spoilage_add(struct spoilage *spoilage, struct range_node *node, bool passed_over) {
    ranges_add(passed_over ? &spoilage->passed_over : &spoilage->outputs, node);
}

void spoilage_remove(struct spoilage *spoilage, const struct range_node *node) {
    ranges_remove(&spoilage->outputs, node);
    ranges_remove(&spoilage->passed_over, node);
}

static bool is_spoilt(const struct spoilage *spoilage, const struct order *order, int role) {
    struct wide_range range = array_range(&order->arrays[role]);
    return ranges_find(spoilage->outputs, range) || (!role_is_atomic_target(&order->recipe, role) &&
                                                     ranges_find(spoilage->passed_over, range));
}

static void overwrite(struct range_node **set, struct wide_range range) {
    for (struct range_node *node;
         (node = ranges_find(*set, range)) && range_covers(range, node->range);)
        ranges_remove(set, node);
}

bool spoilage_check(struct spoilage *spoilage, const struct order *order, struct failure *failure) {
    if (!spoilage->outputs && !spoilage->passed_over)
        return true;
    for (int role = 0; role < ROLE_END; role++)
        if (role_is_read(&order->recipe, role) && is_spoilt(spoilage, order, role))
            return fail(failure, STATUS_INPUT_FAILED,
                        "the %s is the output of an earlier job that failed",
                        role_name(&order->recipe, role));
    for (int role = 0; role < ROLE_END; role++) {
        if (role_is_read(&order->recipe, role))
            continue;
        overwrite(&spoilage->outputs, array_range(&order->arrays[role]));
        overwrite(&spoilage->passed_over, array_range(&order->arrays[role]));
    }
    return true;
}
