/* A file of any size, as the chunks of an `upload`. */
#include "box/api/client.h"

#include <cubby/encoding.h>
#include <poll.h>
#include <sys/param.h>

/* Each side holds a chunk several times over, and a host may import for many chats at once. */
#define PIECE_BYTES ((size_t)256 << 10)
#define DROP_MS 1000

typedef struct sender {
    client *client;
    const cubby_value *target;
    cubby_wait wait;
    char id[33];
    cubby_buffer chunk;
    int64_t offset; /* Of that chunk. */
    bool may_rest;  /* The service may hold a part. */
} sender;

static int chunk_send(sender *self, bool last, cubby_wait wait, cubby_value **reply,
                      cubby_error *error) {
    bool is_import = last && self->offset == 0 && !cubby_get(self->target, "path");
    CUBBY_AUTO_VALUE cubby_value *data = cubby_value_copy(self->target);
    cubby_object_set_take(data, "id", cubby_string(self->id));
    cubby_object_set_take(data, "offset", cubby_int(self->offset));
    cubby_object_set_take(data, "last", cubby_bool(last));
    self->offset += (int64_t)self->chunk.size;
    self->may_rest |= !last;
    cubby_object_set_take(data, "bytes", cubby_bytes_take(&self->chunk));
    int result = client_call(self->client, is_import ? "import" : "upload", data,
                             cubby_wait_within(wait, FILES_SILENCE_MS), reply, error);
    if (result == CUBBY_TIMED_OUT && cubby_wait_left_ms(wait) > 0) {
        return cubby_fail(error, result, "%.700s stalled: the box took no more of it for %d s",
                          cubby_get_text(data, cubby_get(data, "path") ? "path" : "name").data,
                          FILES_SILENCE_MS / 1000);
    }
    return result;
}

static int chunk_add(void *user, cubby_text bytes, cubby_error *error) {
    sender *self = user;
    for (size_t at = 0, size; at < bytes.size; at += size) {
        if (self->chunk.size == self->chunk.max_bytes) {
            CUBBY_TRY(chunk_send(self, false, self->wait, NULL, error));
        }
        size = MIN(bytes.size - at, self->chunk.max_bytes - self->chunk.size);
        cubby_buffer_append(&self->chunk, bytes.data + at, size);
        CUBBY_TRY(cubby_buffer_check(&self->chunk, "a part of the file", error));
    }
    return 0;
}

int client_upload(client *client, const cubby_value *target, client_source *source, void *user,
                  cubby_wait wait, cubby_value **reply, cubby_error *error) {
    size_t chunk_bytes = cubby_get(target, "path") ? FILES_CHUNK_BYTES : PIECE_BYTES;
    chunk_bytes = (size_t)cubby_get_int(target, "chunk_bytes", (int64_t)chunk_bytes);
    sender self = {client, target, wait, .chunk = cubby_buffer_init(chunk_bytes)};
    cubby_random_hex(self.id, sizeof self.id);
    int result = source(user, chunk_add, &self, error);
    result = result < 0 ? result : chunk_send(&self, true, wait, reply, error);
    cubby_buffer_clear(&self.chunk);

    /* The connection may live on, so a chunk at a wrong offset frees what the service holds. */
    if (result < 0 && self.may_rest && result != CUBBY_DISCONNECTED) {
        self.offset++;
        (void)chunk_send(&self, false, cubby_wait_for(DROP_MS), NULL, NULL);
    }
    return result;
}

int client_read_pieces(int fd, const char *what, files_sink *sink, void *user, cubby_wait wait,
                       cubby_error *error) {
    CUBBY_AUTO_FREE char *piece = malloc(PIECE_BYTES);
    if (!piece) {
        return cubby_fail_memory(error);
    }
    for (;;) {
        CUBBY_TRY(cubby_wait_fd(wait, fd, POLLIN, what, error));
        ssize_t count = read(fd, piece, PIECE_BYTES);
        if (count == 0) {
            return 0;
        }
        if (count < 0 && errno != EINTR && errno != EAGAIN) {
            return cubby_fail_errno(error, "cannot read %s", what);
        }
        CUBBY_TRY(count < 0 ? 0 : sink(user, (cubby_text){piece, (size_t)count}, error));
    }
}
