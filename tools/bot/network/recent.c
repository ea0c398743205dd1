/* A small object, which is written whole at each change. */
#include "tools/bot/network/recent.h"

#include <cubby/encoding.h>

void recent_clear(recent *self) {
    cubby_value_clear(&self->values);
}

void recent_keep(recent *self, const platform_listener *listener) {
    CUBBY_LOCK(&self->lock);
    if (!self->host) {
        CUBBY_AUTO_VALUE cubby_value *stored = NULL;
        cubby_json_parse(cubby_text_of(listener->cursor), &stored, NULL);
        recent_clear(self);
        self->values = cubby_value_is(stored, CUBBY_OBJECT) ? CUBBY_MOVE(stored) : NULL;
        self->host = listener->host;
        self->account = listener->account;
    }
}

void recent_set_take(recent *self, const char *key, cubby_value *value) {
    CUBBY_LOCK(&self->lock);
    self->values = self->values ?: cubby_object();
    cubby_object_remove(self->values, key);
    cubby_object_set_take(self->values, key, value);
    if (cubby_count(self->values) > self->max) {
        CUBBY_AUTO_VALUE cubby_value *oldest = cubby_string_text(cubby_key_at(self->values, 0));
        cubby_object_remove(self->values, cubby_as_text(oldest).data);
    }
    if (self->host) {
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(self->values);
        host_set_cursor(self->host, self->account, cubby_as_string(json, NULL), NULL);
    }
}

cubby_value *recent_get(recent *self, const char *key, bool *may_be_forgotten) {
    CUBBY_LOCK(&self->lock);
    const cubby_value *value = cubby_get(self->values, key);
    if (may_be_forgotten) {
        *may_be_forgotten = !value && cubby_count(self->values) >= self->max;
    }
    return value ? cubby_value_ref(value) : NULL;
}
