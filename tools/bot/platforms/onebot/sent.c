/* A short list, written whole after each send. */
#include "tools/bot/platforms/onebot/sent.h"

#include <cubby/encoding.h>

#define MAX_SENDS 128
#define KEY_END_BYTES 12

enum {
    KEY_END,
    MESSAGE_ID,
    SENT_AT
};

void onebot_sent_load(onebot_sent *self, const platform_listener *listener) {
    CUBBY_LOCK(&self->lock);
    if (!self->host) {
        CUBBY_AUTO_VALUE cubby_value *stored = NULL;
        cubby_json_parse(cubby_text_of(listener->cursor), &stored, NULL);
        self->sends = cubby_value_is(stored, CUBBY_ARRAY) ? CUBBY_MOVE(stored) : cubby_array();
        self->host = listener->host;
        self->account = listener->account;
    }
}

static const char *end_of(const char *key) {
    return cubby_text_tail_bytes(cubby_text_of(key), KEY_END_BYTES).data;
}

/* If it cannot be stored, the reply cannot leave the outbox either, so no later one is mistaken. */
void onebot_sent_add(onebot_sent *self, const char *key, int64_t id) {
    CUBBY_LOCK(&self->lock);
    cubby_array_push_take(self->sends, CUBBY_ARRAY_OF(cubby_string(end_of(key)), cubby_int(id),
                                                      cubby_int(cubby_epoch_ms() / 1000)));
    if (cubby_count(self->sends) > MAX_SENDS) {
        cubby_array_remove(self->sends, 0, 1);
    }
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(self->sends);
    host_set_cursor(self->host, self->account, cubby_as_string(json, NULL), NULL);
}

int64_t onebot_sent_id(onebot_sent *self, const char *key) {
    CUBBY_LOCK(&self->lock);
    for (size_t i = cubby_count(self->sends); i-- > 0;) {
        const cubby_value *send = cubby_at(self->sends, i);
        if (cubby_text_equals(cubby_as_text(cubby_at(send, KEY_END)), end_of(key))) {
            return cubby_as_int(cubby_at(send, MESSAGE_ID), 0);
        }
    }
    return -1;
}

bool onebot_sent_has(onebot_sent *self, int64_t id) {
    CUBBY_LOCK(&self->lock);
    for (size_t i = 0; id && i < cubby_count(self->sends); i++) {
        if (cubby_as_int(cubby_at(cubby_at(self->sends, i), MESSAGE_ID), 0) == id) {
            return true;
        }
    }
    return false;
}

int64_t onebot_sent_since(onebot_sent *self) {
    CUBBY_LOCK(&self->lock);
    return cubby_count(self->sends) < MAX_SENDS
               ? 0
               : cubby_as_int(cubby_at(cubby_at(self->sends, 0), SENT_AT), 0) + 1;
}
