/* Packets to and from a box. Built into both the engine and the init. */
#include "box/init/wire.h"

#include "sdk/core/file.h"
#include "sdk/core/msgpack.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define HEADER_BYTES 8
#define MAX_PACKET_BYTES 8192
#define FLAG_IN_FILE 1 /* The whole packet is in the last descriptor. */

typedef union rights {
    char bytes[CMSG_SPACE(sizeof(int) * WIRE_MAX_FDS)];
    struct cmsghdr aligned;
} rights;

void wire_message_clear(wire_message *message) {
    cubby_value_clear(&message->body);
    while (message->fd_count > 0) {
        cubby_fd_clear(&message->fds[--message->fd_count]);
    }
}

int wire_parse(cubby_text packet, wire_message *message, cubby_error *error) {
    const unsigned char *header = (const unsigned char *)packet.data;
    if (packet.size < HEADER_BYTES) {
        return cubby_fail(error, CUBBY_INVALID, "a box message of %zu bytes is too short",
                          packet.size);
    }
    if (header[0] != WIRE_VERSION) {
        return cubby_fail(error, CUBBY_INVALID, "a box message has version %d, not %d", header[0],
                          WIRE_VERSION);
    }
    if (header[1] < WIRE_LAUNCH || header[1] >= WIRE_KIND_COUNT || header[2] || header[3]) {
        return cubby_fail(error, CUBBY_INVALID, "a box message is of an unknown kind");
    }
    message->kind = header[1];
    memcpy(&message->id, header + 4, sizeof message->id);
    cubby_text rest = {packet.data + HEADER_BYTES, packet.size - HEADER_BYTES};
    if (rest.size == 0) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *body = NULL;
    CUBBY_TRY(value_from_msgpack(rest, &body, error));
    if (!cubby_value_is(body, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID, "a box message's body is not an object");
    }
    message->body = CUBBY_MOVE(body);
    return 0;
}

int wire_file_of(cubby_text bytes, int *fd, cubby_error *error) {
    CUBBY_AUTO_CLOSE int file = memfd_create("cubby", MFD_CLOEXEC);
    if (file < 0) {
        return cubby_fail_errno(error, "cannot make a file in memory");
    }
    CUBBY_TRY(fd_write_all(file, bytes, cubby_wait_forever(), "a file in memory", error));
    lseek(file, 0, SEEK_SET);
    *fd = cubby_fd_move(&file);
    return 0;
}

static int socket_failure(cubby_error *error) {
    if (errno == EAGAIN) {
        return cubby_fail(error, CUBBY_BUSY, "the box is not answering");
    }
    if (errno == EPIPE || errno == ECONNRESET) {
        return cubby_fail(error, CUBBY_DISCONNECTED, "the box has gone");
    }
    return cubby_fail_errno(error, "cannot talk to the box");
}

int wire_send(int socket, wire_kind kind, uint32_t id, const cubby_value *body, const int *fds,
              size_t fd_count, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer packet = cubby_buffer_init(WIRE_MAX_BODY_BYTES);
    char header[HEADER_BYTES] = {WIRE_VERSION, (char)kind};
    memcpy(header + 4, &id, sizeof id);
    cubby_buffer_append(&packet, header, sizeof header);
    if (body) {
        CUBBY_TRY(value_to_msgpack(&packet, body, error));
    }
    CUBBY_TRY(cubby_buffer_check(&packet, "a message to the box", error));
    if (fd_count >= WIRE_MAX_FDS) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "too many descriptors for one box message");
    }

    rights control = {0};
    struct cmsghdr *part = &control.aligned;
    if (fd_count > 0) {
        memcpy(CMSG_DATA(part), fds, fd_count * sizeof(int));
    }
    struct iovec bytes = {packet.data, packet.size};
    CUBBY_AUTO_CLOSE int file = -1;
    if (packet.size > MAX_PACKET_BYTES) {
        CUBBY_TRY(wire_file_of(cubby_buffer_text(&packet), &file, error));
        memcpy(CMSG_DATA(part) + fd_count++ * sizeof(int), &file, sizeof file);
        header[2] = FLAG_IN_FILE;
        bytes = (struct iovec){header, sizeof header};
    }
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
    if (fd_count > 0) {
        part->cmsg_level = SOL_SOCKET;
        part->cmsg_type = SCM_RIGHTS;
        part->cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? socket_failure(error) : 0;
}

void wire_send_failure(int socket, uint32_t id, int number, const char *step) {
    CUBBY_AUTO_VALUE cubby_value *body =
        CUBBY_OBJECT_OF({"errno", cubby_int(number)}, {"step", cubby_string(step)});
    wire_send(socket, WIRE_FAILED, id, body, NULL, 0, NULL);
}

/* Fills the message's descriptors, and shortens `bytes` to the packet. */
static int receive(int socket, int flags, size_t max_fds, struct iovec *bytes,
                   wire_message *message, cubby_error *error) {
    rights control;
    struct msghdr header = {.msg_iov = bytes,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(max_fds * sizeof(int))};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC));
    if (size < 0 && errno == ECONNRESET) {
        /* The peer left ours unread. The reset is told once, ahead of its own last words. */
        size = recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC);
    }
    if (size < 0) {
        return socket_failure(error);
    }
    const struct cmsghdr *part = CMSG_FIRSTHDR(&header);
    if (part && part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS) {
        message->fd_count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(message->fds, CMSG_DATA(part), message->fd_count * sizeof(int));
    }
    if (size == 0) {
        return cubby_fail(error, CUBBY_DISCONNECTED, "the box has gone");
    }
    if (header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        return cubby_fail(error, CUBBY_TOO_LARGE,
                          "a box message was too large, or no descriptor was free for it");
    }
    bytes->iov_len = (size_t)size;
    return 0;
}

int wire_receive_request(int socket, wire_message *message, cubby_error *error) {
    char packet[MAX_PACKET_BYTES];
    struct iovec bytes = {packet, sizeof packet};
    CUBBY_TRY(receive(socket, 0, WIRE_MAX_FDS, &bytes, message, error));
    if (bytes.iov_len == HEADER_BYTES && packet[2] == FLAG_IN_FILE && message->fd_count > 0) {
        CUBBY_AUTO_CLOSE int file = message->fds[--message->fd_count];
        CUBBY_AUTO_BUFFER cubby_buffer whole = cubby_buffer_init(WIRE_MAX_BODY_BYTES);
        CUBBY_TRY(fd_read_all(file, &whole, cubby_wait_forever(), "a box message", error));
        return wire_parse(cubby_buffer_text(&whole), message, error);
    }
    return wire_parse((cubby_text){packet, bytes.iov_len}, message, error);
}

int wire_receive_reply(int socket, wire_message *message, cubby_error *error) {
    char packet[512];
    struct iovec bytes = {packet, sizeof packet};
    CUBBY_TRY(receive(socket, MSG_DONTWAIT, 1, &bytes, message, error));
    return wire_parse((cubby_text){packet, bytes.iov_len}, message, error);
}

char **wire_strings(const cubby_value *array) {
    size_t count = cubby_count(array);
    char **strings = calloc(count + 1, sizeof *strings);
    for (size_t i = 0; strings && i < count; i++) {
        strings[i] = (char *)cubby_as_text(cubby_at(array, i)).data;
    }
    return strings;
}
