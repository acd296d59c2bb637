#include "daemon/transport/frames.h"

#include <endian.h>
#include <string.h>

#include "proto/system.h"

enum { GREETING_SIZE = 64, LARGEST_HANDSHAKE = 4096 };
enum { MORE_FOLLOW = 1, LONG_SIZE = 2, COMMAND = 4 }; /* a frame's flags */
enum { IN_HANDSHAKE = 2 };                            /* `begun`, in the frame after the greeting */

/* Even an empty frame may keep one of ZeroMQ's read buffers until its message is whole. */
enum { READ_BUFFER_BYTES = 32 << 10 };

static bool begin_greeting(struct frames *frames, struct failure *failure) {
    const uint8_t *header = frames->header;
    frames->body_left = GREETING_SIZE - sizeof frames->header;
    return (header[0] == 0xff && header[9] & 1 && header[10] >= 3) ||
           fail(failure, STATUS_PROTOCOL_ERROR, "it does not speak ZeroMQ 4 or later");
}

static bool begin_frame(struct frames *frames, struct failure *failure) {
    for (unsigned i = 1; i < frames->header_size; i++)
        frames->body_left = frames->body_left << 8 | frames->header[i];
    /* A command may come between a message's frames, and does not end it. */
    uint8_t flags = frames->header[0];
    frames->more_follow = flags & MORE_FOLLOW || (flags & COMMAND && frames->more_follow);
    if (frames->body_left > (frames->begun == IN_HANDSHAKE ? LARGEST_HANDSHAKE : UINT32_MAX))
        return fail(failure, STATUS_PROTOCOL_ERROR, "a frame is far too long");
    frames->arriving += frames->body_left + (frames->more_follow ? READ_BUFFER_BYTES : 0);
    return true;
}

static bool take_header_byte(struct frames *frames, uint8_t byte, struct failure *failure) {
    frames->header[frames->header_size++] = byte;
    unsigned whole = !frames->begun ? sizeof frames->header : frames->header[0] & LONG_SIZE ? 9 : 2;
    if (frames->header_size < whole)
        return true;
    bool sound = frames->begun++ ? begin_frame(frames, failure) : begin_greeting(frames, failure);
    frames->header_size = 0;
    return sound;
}

/* ZeroMQ neither delivers nor frees the messages of a peer that asks for a routing id which is
 * taken. With that property misspelt, it gives each peer a new id instead. */
static void hide_identity(struct frames *frames, uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        frames->last_bytes = frames->last_bytes << 8 | bytes[i];
        if (memcmp(&(uint64_t){htobe64(frames->last_bytes)}, "Identity", 8) == 0)
            bytes[i] = 'x';
    }
}

static void add_to_head(struct message_head *head, const uint8_t *bytes, size_t size, bool last) {
    size = head->is_complete ? 0 : MIN(size, sizeof head->bytes - head->size);
    memcpy(head->bytes + head->size, bytes, size);
    head->size += size;
    head->is_complete |= last || head->size == sizeof head->bytes;
}

bool frames_follow(struct frames *frames, uint8_t *bytes, size_t size, struct failure *failure) {
    for (uint8_t *end = bytes + size; bytes < end;) {
        size_t passed = MIN(frames->body_left, (size_t)(end - bytes));
        if (frames->begun == IN_HANDSHAKE)
            hide_identity(frames, bytes, passed);
        frames->body_left -= passed;
        add_to_head(&frames->head, bytes, passed, frames->more_follow && !frames->body_left);
        bytes += passed;
        if (!passed && !take_header_byte(frames, *bytes++, failure))
            return false;
        if (!frames->body_left && !frames->more_follow) {
            frames->arriving = 0;
            frames->head = (struct message_head){0};
        }
    }
    return true;
}
