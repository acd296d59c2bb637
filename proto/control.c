#include "proto/control.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "proto/system.h"
#include "proto/writer.h"

enum value_form { NUMBER, TEXT, BINARY, SHAPE, FAILURE };

#define FIELD(key, format, member)                                                                 \
    { key, format, offsetof(struct control, member), sizeof((struct control *)0)->member }

static const struct field {
    const char *key;
    enum value_form format;
    size_t offset, size;
} FIELDS[] = {
    FIELD("id", NUMBER, id),
    FIELD("verb", NUMBER, verb),
    FIELD("version", NUMBER, version),
    FIELD("token", BINARY, token),
    FIELD("buffer", NUMBER, buffer),
    FIELD("bytes", NUMBER, bytes),
    FIELD("name", TEXT, named.name),
    FIELD("type", NUMBER, named.type),
    FIELD("shape", SHAPE, named.shape),
    FIELD("mode", NUMBER, named.mode),
    FIELD("owner", NUMBER, named.owner),
    FIELD("group", NUMBER, named.group),
    FIELD("has_group", NUMBER, named.has_group),
    FIELD("identity", NUMBER, named.identity),
    FIELD("rounded", NUMBER, named.rounded),
    FIELD("credit_jobs", NUMBER, welcome.credit_jobs),
    FIELD("credit_bytes", NUMBER, welcome.credit_bytes),
    FIELD("message_limit", NUMBER, welcome.message_limit),
    FIELD("backend", TEXT, welcome.backend),
    FIELD("device", TEXT, welcome.device),
    FIELD("device_uuid", BINARY, welcome.device_uuid),
    FIELD("failure", FAILURE, failure),
};

enum { FIELD_COUNT = sizeof FIELDS / sizeof *FIELDS };

static bool field_is_set(const struct control *message, const struct field *field) {
    const uint8_t *bytes = (const uint8_t *)message + field->offset;
    if (field->format == TEXT || field->format == FAILURE) /* which starts with its status */
        return bytes[0];
    for (size_t i = 0; i < field->size; i++)
        if (bytes[i])
            return true;
    return false;
}

static void write_field(struct writer *writer, const struct field *field, const void *value) {
    const struct buffer_shape *shape = value;
    write_text(writer, field->key);
    switch (field->format) {
    case NUMBER:
        write_uint(writer, *(const uint64_t *)value);
        break;
    case TEXT:
        write_text(writer, value);
        break;
    case BINARY:
        write_bytes(writer, value, field->size);
        break;
    case SHAPE:
        write_array(writer, shape->rank);
        for (uint64_t axis = 0; axis < shape->rank; axis++)
            write_uint(writer, shape->sizes[axis]);
        break;
    case FAILURE:
        write_failure(writer, value);
    }
}

static void read_field(struct reader *reader, const struct field *field, void *value) {
    struct buffer_shape *shape = value;
    switch (field->format) {
    case NUMBER:
        *(uint64_t *)value = read_uint(reader);
        break;
    case TEXT:
        read_text(reader, value, field->size);
        break;
    case BINARY:
        read_exactly(reader, value, field->size);
        break;
    case SHAPE:
        shape->rank = read_array(reader);
        reader->failed |= shape->rank > MAX_RANK;
        for (uint64_t axis = 0; axis < shape->rank && !reader->failed; axis++)
            shape->sizes[axis] = read_uint(reader);
        break;
    case FAILURE:
        read_failure(reader, value);
    }
}

static bool control_encode(msgpack_sbuffer *packet, const struct control *message) {
    struct writer writer = writer_onto(packet);
    size_t count = 0;
    for (size_t i = 0; i < FIELD_COUNT; i++)
        count += field_is_set(message, &FIELDS[i]);
    write_map(&writer, count);
    for (size_t i = 0; i < FIELD_COUNT; i++)
        if (field_is_set(message, &FIELDS[i]))
            write_field(&writer, &FIELDS[i], (const char *)message + FIELDS[i].offset);
    return writer_finish(&writer);
}

static const struct field *field_with_key(const void *key, size_t size) {
    for (size_t i = 0; key && i < FIELD_COUNT; i++)
        if (strlen(FIELDS[i].key) == size && memcmp(FIELDS[i].key, key, size) == 0)
            return &FIELDS[i];
    return NULL;
}

bool control_decode(const void *packet, size_t size, struct control *message) {
    struct reader reader = reader_over(packet, size);
    memset(message, 0, sizeof *message);
    for (uint32_t left = read_map(&reader); left && !reader.failed; left--) {
        size_t key_size;
        const void *key = read_bytes(&reader, &key_size);
        const struct field *field = field_with_key(key, key_size);
        if (field)
            read_field(&reader, field, (char *)message + field->offset);
        else
            read_past(&reader, 1);
    }
    return !reader.failed && reader_at_end(&reader);
}

union ancillary {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

int control_send(int socket, const struct control *message, int descriptor) {
    __attribute__((cleanup(msgpack_sbuffer_destroy))) msgpack_sbuffer packet = {0};
    if (!control_encode(&packet, message))
        return -ENOMEM;
    union ancillary ancillary = {.space = {0}};
    struct iovec body = {packet.data, packet.size};
    struct msghdr envelope = {.msg_iov = &body, .msg_iovlen = 1};
    if (descriptor >= 0) {
        ancillary.header.cmsg_len = CMSG_LEN(sizeof descriptor);
        ancillary.header.cmsg_level = SOL_SOCKET;
        ancillary.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&ancillary.header), &descriptor, sizeof descriptor);
        envelope.msg_control = &ancillary;
        envelope.msg_controllen = sizeof ancillary;
    }
    return sendmsg(socket, &envelope, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int control_receive(int socket, struct control *message, int *descriptor) {
    char packet[CONTROL_PACKET_SIZE];
    union ancillary ancillary;
    struct iovec body = {packet, sizeof packet};
    struct msghdr envelope = {
        .msg_iov = &body,
        .msg_iovlen = 1,
        .msg_control = &ancillary,
        .msg_controllen = CMSG_LEN(sizeof(int)), /* its padding would let a second one in */
    };
    *descriptor = -1;
    ssize_t size = recvmsg(socket, &envelope, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    /* A peer that closed with our request unread is reported first, before its last word. */
    if (size < 0 && errno == ECONNRESET)
        size = recvmsg(socket, &envelope, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return -errno;

    int received = -1;
    struct cmsghdr *header = CMSG_FIRSTHDR(&envelope);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        memcpy(&received, CMSG_DATA(header), sizeof received);
    if (!(envelope.msg_flags & MSG_TRUNC) && control_decode(packet, (size_t)size, message)) {
        *descriptor = received;
        return 0;
    }
    close_descriptor(&received);
    return size ? -EBADMSG : -ECONNRESET;
}

int control_pack_memfd(const void *data, size_t size, struct failure *failure) {
    int memfd = memfd_create("gpujob-response", MFD_CLOEXEC);
    if (memfd < 0 || pwrite(memfd, data, size, 0) != (ssize_t)size) {
        fail_with_errno(failure, "gpujobd cannot write its response");
        close_descriptor(&memfd);
    }
    return memfd;
}
