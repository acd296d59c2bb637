#include "client/ctl/base/scope.h"
#include "client/ctl/base/session.h"
#include "client/ctl/command/commands.h"

#include <grp.h>
#include <stdlib.h>

static const char *name_of(const struct options *options) {
    const char *name = options->arguments.items[0];
    return name + (*name == '@');
}

static bool parse_mode(const char *text, gpujob_named *named) {
    char *end;
    unsigned long mode = strtoul(text, &end, 8);
    named->mode = (uint32_t)mode;
    return (!*end && mode > 0 && mode <= 0777) ||
           misuse("--mode %s: it must be permission bits in octal, such as 600 or 660", text);
}

static bool parse_group(const char *text, gpujob_named *named) {
    const struct group *group = getgrnam(text);
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    named->has_group = true;
    named->group = group ? group->gr_gid : (uint32_t)number;
    return group || (!*end && number < UINT32_MAX) || misuse("--group %s: no such group", text);
}

static bool describe(const struct options *options, gpujob_named *named) {
    if (!options->type || options->count.given == !!options->shape.sizes)
        return misuse("create needs --type TYPE, and either --count N or --shape A,B");
    struct shape shape =
        options->count.given ? shape_of_vector(options->count.value) : options->shape;
    if (shape.rank > GPUJOB_MAX_RANK)
        return misuse("a buffer has at most %d axes", GPUJOB_MAX_RANK);
    if (snprintf(named->name, sizeof named->name, "%s", name_of(options)) >=
        (int)sizeof named->name)
        return misuse("a buffer's name has at most %zu characters", sizeof named->name - 1);
    named->type = options->type;
    named->rounded = options->rounded;
    named->rank = (uint32_t)shape.rank;
    memcpy(named->shape, shape.sizes, shape.rank * sizeof *shape.sizes);
    return (!options->mode || parse_mode(options->mode, named)) &&
           (!options->group || parse_group(options->group, named));
}

bool run_create(const struct options *options) {
    gpujob_named named = {0};
    return describe(options, &named) && session_connect(options->endpoint) &&
           session_check(gpujob_named_create(session(), &named, NULL), NULL);
}

bool run_list(const struct options *options) {
    json_t *report = session_report(options->endpoint);
    if (!report)
        return false;
    json_t *buffers = json_object_get(report, "buffers");
    if (options->style.json)
        print_json_value(scope_json(json_pack("{s:O}", "buffers", buffers)));
    else
        print_records(buffers);
    return true;
}

bool run_accept(const struct options *options) {
    return session_connect(options->endpoint) &&
           session_check(gpujob_named_accept(session(), name_of(options)), NULL);
}

bool run_remove(const struct options *options) {
    return session_connect(options->endpoint) &&
           session_check(gpujob_named_remove(session(), name_of(options)), NULL);
}
