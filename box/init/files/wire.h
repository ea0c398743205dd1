/* Messages between the file service and its caller: a 32-bit length, then a msgpack object. A
 * request has `operation`; its reply is a result, or {failure: a code's name, message}. Both ends
 * come from one build. Paths and other exact text travel as bytes, which msgpack leaves unrepaired.
 *
 * A file's bytes travel bare, between a `read` or `upload` request and its reply. They come in
 * runs, each after its 32-bit length, and an empty run is the last. */
#ifndef BOX_INIT_FILES_WIRE_H
#define BOX_INIT_FILES_WIRE_H

#include "sdk/core/file.h"
#include "sdk/core/msgpack.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#define FILE_WIRE_MAX_RESULTS 10000
#define FILE_WIRE_MAX_TEXT_BYTES ((int64_t)4 << 20)
#define FILE_WIRE_MAX_DIFF_BYTES ((size_t)64 << 10)
#define FILE_WIRE_RUN_BYTES (256 << 10)
#define FILE_WIRE_PEER "the box's file service"

static inline int file_wire_send(int fd, const cubby_value *message, cubby_wait wait,
                                 cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer frame = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    uint32_t size = 0;
    cubby_buffer_append(&frame, &size, sizeof size);
    CUBBY_TRY(value_to_msgpack(&frame, message, error));
    size = (uint32_t)(frame.size - sizeof size);
    memcpy(frame.data, &size, sizeof size);
    return fd_write_all(fd, cubby_buffer_text(&frame), wait, FILE_WIRE_PEER, error);
}

static inline int file_wire_fill(int fd, char *out, size_t size, cubby_wait wait,
                                 cubby_error *error) {
    for (size_t at = 0; at < size;) {
        CUBBY_TRY(cubby_wait_fd(wait, fd, POLLIN, FILE_WIRE_PEER, error));
        ssize_t count = recv(fd, out + at, size - at, MSG_DONTWAIT);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) {
            return cubby_fail(error, CUBBY_DISCONNECTED, FILE_WIRE_PEER " has ended");
        }
        at += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

static inline int file_wire_receive(int fd, cubby_wait wait, cubby_value **message,
                                    cubby_error *error) {
    uint32_t size = 0;
    CUBBY_TRY(file_wire_fill(fd, (char *)&size, sizeof size, wait, error));
    CUBBY_AUTO_BUFFER cubby_buffer frame = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    char *bytes = cubby_buffer_extend(&frame, size);
    CUBBY_TRY(cubby_buffer_check(&frame, "a message of " FILE_WIRE_PEER, error));
    CUBBY_TRY(file_wire_fill(fd, bytes, size, wait, error));
    return value_from_msgpack(cubby_buffer_text(&frame), message, error);
}

static inline int file_wire_send_run(int fd, cubby_text bytes, cubby_wait wait,
                                     cubby_error *error) {
    uint32_t size = (uint32_t)bytes.size;
    cubby_text length = {(const char *)&size, sizeof size};
    CUBBY_TRY(fd_write_all(fd, length, wait, FILE_WIRE_PEER, error));
    return fd_write_all(fd, bytes, wait, FILE_WIRE_PEER, error);
}

/* Gives the run's size, or CUBBY_TOO_LARGE. */
static inline int file_wire_receive_run(int fd, char *out, size_t max_bytes, cubby_wait wait,
                                        cubby_error *error) {
    uint32_t size = 0;
    CUBBY_TRY(file_wire_fill(fd, (char *)&size, sizeof size, wait, error));
    if (size > max_bytes) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "a run of bytes is longer than was agreed");
    }
    return file_wire_fill(fd, out, size, wait, error) ?: (int)size;
}

#endif
