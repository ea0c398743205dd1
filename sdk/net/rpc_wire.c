/* Messages as frames: msgpack in binary ones, JSON in text. */
#include "sdk/core/msgpack.h"
#include "sdk/net/rpc_state.h"

#include <cubby/encoding.h>
#include <string.h>

#define ENVELOPE_HEAD_BYTES 96
#define MSGPACK_MAX_INTEGER_BYTES 9

int rpc_wire_decode(bool binary, cubby_text frame, cubby_value **message, cubby_error *error) {
    CUBBY_TRY((binary ? value_from_msgpack : cubby_json_parse)(frame, message, error));
    if (!cubby_get(*message, "code") && !cubby_get(*message, "action")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "a message must be an object with an 'action' or a 'code'");
    }
    return 0;
}

/* What follows `key` in the frame's head; empty if it is not there. Both LangBot and this SDK write
 * the envelope's own keys before the data. */
static cubby_text after_key(cubby_text frame, const char *key) {
    cubby_text head = {frame.data,
                       frame.size < ENVELOPE_HEAD_BYTES ? frame.size : ENVELOPE_HEAD_BYTES};
    const char *found = memmem(head.data, head.size, key, strlen(key));
    size_t skipped = found ? (size_t)(found - head.data) + strlen(key) : head.size;
    return (cubby_text){head.data + skipped, head.size - skipped};
}

static int64_t msgpack_leading_integer(cubby_text bytes) {
    for (size_t size = 1; size <= bytes.size && size <= MSGPACK_MAX_INTEGER_BYTES; size++) {
        CUBBY_AUTO_VALUE cubby_value *number = NULL;
        if (value_from_msgpack((cubby_text){bytes.data, size}, &number, NULL) == 0) {
            return cubby_as_int(number, RPC_NO_ID);
        }
    }
    return RPC_NO_ID;
}

static int64_t json_leading_integer(cubby_text text) {
    char *end = NULL;
    int64_t number = strtoll(text.data, &end, 10);
    return text.size > 0 && end != text.data ? number : RPC_NO_ID;
}

bool rpc_wire_is_response(bool binary, cubby_text frame) {
    return after_key(frame, binary ? "\244code" : "\"code\":").size >
           after_key(frame, binary ? "\246action" : "\"action\":").size;
}

int64_t rpc_wire_id(bool binary, cubby_text frame) {
    return binary ? msgpack_leading_integer(after_key(frame, "\246seq_id"))
                  : json_leading_integer(after_key(frame, "\"seq_id\":"));
}

static int wire_encode(const rpc *link, const cubby_value *message, cubby_buffer *out,
                       cubby_error *error) {
    return link->binary ? value_to_msgpack(out, message, error)
                        : cubby_json_write(out, message, error);
}

int rpc_wire_send(rpc *link, const cubby_value *message, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(wire_encode(link, message, &bytes, error));
    return websocket_send_take(link->socket, link->binary, &bytes, wait, error);
}

void rpc_wire_post_take(rpc *link, cubby_value *message) {
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_error error;
    if (wire_encode(link, message, &bytes, &error) == 0 &&
        websocket_post_take(link->socket, link->binary, &bytes, &error) == CUBBY_BUSY) {
        rpc_link_end(link, &error);
    }
    cubby_value_free(message);
}
