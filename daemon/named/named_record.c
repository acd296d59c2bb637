#include "daemon/named/named_record.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "kernels/element/remainder.h"
#include "proto/names.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "_.-"

enum { LONGEST_NAME = 200, OWNER_SHIFT = 6, GROUP_SHIFT = 3, PRIVATE_MODE = 0600 };
static const uint64_t MOST_BYTES = 1ULL << 62;

static bool consists_of(const char *text, const char *characters) {
    return text[strspn(text, characters)] == '\0';
}

static bool name_is_plain(const char *name, size_t longest) {
    return *name && !strchr(".-", *name) && consists_of(name, NAME_CHARACTERS) &&
           strlen(name) <= longest;
}

static bool check_contents(const struct named_description *request, struct failure *failure) {
    if (request->type == TYPE_NONE || request->type >= TYPE_END)
        return fail(failure, STATUS_INVALID, "a named buffer needs a known type, not %" PRIu64,
                    request->type);
    if (request->rounded && !type_is_float((int)request->type))
        return fail(failure, STATUS_INVALID, "only a float buffer can be rounded, and %s is exact",
                    type_name((int)request->type));
    uint64_t bytes = type_size((int)request->type);
    for (uint64_t axis = 0; axis < request->shape.rank; axis++) {
        uint64_t size = request->shape.sizes[axis];
        if (size && (__builtin_mul_overflow(bytes, size, &bytes) || bytes > MOST_BYTES))
            return fail(failure, STATUS_INVALID, "the shape of '%s' is too large for any memory",
                        request->name);
    }
    return true;
}

static bool check_access(const struct peer *peer, const struct named_description *request,
                         struct failure *failure) {
    uint64_t mode = request->mode;
    bool writes_unread = (mode & 0222) << 1 & ~mode;
    if (mode && (mode > 0777 || (mode & PRIVATE_MODE) != PRIVATE_MODE || writes_unread))
        return fail(failure, STATUS_INVALID,
                    "the mode %04" PRIo64 " cannot be used: the owner must read and write, and "
                    "whoever writes must read; try 0600, 0640 or 0660",
                    mode);
    bool may_give = request->group < (gid_t)-1 &&
                    (peer->credentials.uid == 0 || peer_in_group(peer, (gid_t)request->group));
    return !request->has_group || may_give ||
           fail(failure, STATUS_DENIED,
                "cannot give '%s' to group %" PRIu64 ", of which you are not a member",
                request->name, request->group);
}

/* The user's number, where the name could be mistaken for one or is not plain. */
static void look_up_owner_name(uid_t owner, char name[OWNER_NAME_SIZE]) {
    struct passwd entry, *found = NULL;
    char space[4096];
    getpwuid_r(owner, &entry, space, sizeof space, &found);
    if (found && name_is_plain(entry.pw_name, OWNER_NAME_SIZE - 1) &&
        !consists_of(entry.pw_name, DIGITS))
        snprintf(name, OWNER_NAME_SIZE, "%s", entry.pw_name);
    else
        snprintf(name, OWNER_NAME_SIZE, "%u", owner);
}

bool record_from_request(const struct peer *peer, const struct named_description *request,
                         struct buffer_record *record, struct failure *failure) {
    if (!name_is_plain(request->name, LONGEST_NAME))
        return fail(failure, STATUS_INVALID,
                    "a buffer's name is 1 to %d letters, digits, '_', '.' and '-', and starts with "
                    "neither of the last two; it cannot be '%s'",
                    LONGEST_NAME, request->name);
    if (!check_contents(request, failure) || !check_access(peer, request, failure))
        return false;
    *record = (struct buffer_record){
        .owner = peer->credentials.uid,
        .group = request->has_group ? (gid_t)request->group : peer->credentials.gid,
        .mode = PRIVATE_MODE | (request->mode & 0066),
        .type = (uint32_t)request->type,
        .rank = request->shape.rank,
    };
    memcpy(record->sizes, request->shape.sizes, record->rank * sizeof *record->sizes);
    memcpy(record->name, request->name, strlen(request->name));
    look_up_owner_name(record->owner, record->owner_name);
    return getrandom(&record->identity, sizeof record->identity, 0) > 0 ||
           fail(failure, STATUS_SYSTEM_ERROR, "the kernel gives no random numbers");
}

uint64_t record_bytes(const struct buffer_record *record) {
    uint64_t bytes = type_size((int)record->type);
    for (uint64_t axis = 0; axis < record->rank; axis++)
        bytes *= record->sizes[axis];
    return bytes;
}

uint64_t record_remainders_bytes(const struct buffer_record *record, unsigned record_bits) {
    int type = (int)record->type;
    return remainders_bytes(record_bytes(record) / type_size(type), type, 1ULL << record_bits);
}

struct charge record_charge(const struct buffer_record *record, uint64_t count, uint64_t bytes) {
    return (struct charge){user_of(record->owner), LIMIT_NAMED, LIMIT_DEVICE, count, bytes};
}

bool record_permits(const struct buffer_record *record, const struct peer *peer,
                    enum permission permission) {
    uid_t user = peer->credentials.uid;
    int shift = user == record->owner || user == 0   ? OWNER_SHIFT
                : peer_in_group(peer, record->group) ? GROUP_SHIFT
                                                     : 0;
    return record->mode >> shift & permission;
}

static bool starts_with_owner(const char *name, const char *owner) {
    size_t length = strlen(owner);
    return strncmp(name, owner, length) == 0 && name[length] == '/';
}

bool record_is_called(const struct buffer_record *record, const struct peer *peer,
                      const char *name) {
    const char *slash = strchr(name, '/');
    if (!slash)
        return record->owner == peer->credentials.uid && strcmp(record->name, name) == 0;
    if (strcmp(record->name, slash + 1) != 0)
        return false;
    char number[OWNER_NAME_SIZE];
    snprintf(number, sizeof number, "%u", record->owner);
    return starts_with_owner(name, record->owner_name) || starts_with_owner(name, number);
}

void record_describe(const struct buffer_record *record, const struct peer *peer,
                     struct named_description *description) {
    *description = (struct named_description){
        .type = record->type,
        .shape.rank = record->rank,
        .mode = record->mode,
        .owner = record->owner,
        .group = record->group,
        .has_group = true,
        .identity = record->identity,
        .rounded = type_is_float((int)record->type) && !totals_of(record)->exact,
    };
    memcpy(description->shape.sizes, record->sizes, sizeof record->sizes);
    if (record->owner == peer->credentials.uid)
        snprintf(description->name, NAME_SIZE, "%s", record->name);
    else
        snprintf(description->name, NAME_SIZE, "%s/%s", record->owner_name, record->name);
}

json_t *record_report(const struct buffer_record *record, const struct peer *peer) {
    struct named_description description;
    record_describe(record, peer, &description);
    const struct totals_record *totals = totals_of(record);
    json_t *shape = json_array();
    for (uint64_t axis = 0; axis < record->rank; axis++)
        json_array_append_new(shape, json_integer((json_int_t)record->sizes[axis]));
    return json_pack("{ss ss so sI sI sI so sb sb sI}", "name", description.name, "type",
                     type_name((int)record->type), "shape", shape, "bytes",
                     (json_int_t)record_bytes(record), "owner", (json_int_t)record->owner, "group",
                     (json_int_t)record->group, "mode", json_sprintf("%04o", record->mode),
                     "interrupted", record->interrupted != 0, "rounded", description.rounded != 0,
                     "totals_bytes",
                     (json_int_t)(totals_serial(totals)
                                      ? record_remainders_bytes(record, totals_record_bits(totals))
                                      : 0));
}
