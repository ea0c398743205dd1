/* A small object, which is written whole at each change. */
#include "tools/bot/network/recent.h"

#include <cubby/encoding.h>

#define DIGEST_DIGITS 32

typedef struct digest {
    char hex[CUBBY_SHA256_HEX_SIZE];
} digest;

/* A key may be a person's id, which must not stay on disk once they are forgotten. */
static digest digest_of(const char *key) {
    digest made;
    cubby_sha256_hex(made.hex, cubby_text_of(key));
    made.hex[DIGEST_DIGITS] = '\0';
    return made;
}

void recent_clear(recent *self) {
    cubby_value_clear(&self->values);
}

static void store_locked(const recent *self) {
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(self->values);
    host_set_cursor(self->host, self->account, cubby_as_string(json, NULL), NULL);
}

void recent_keep(recent *self, const platform_listener *listener) {
    CUBBY_LOCK(&self->lock);
    if (!self->host) {
        CUBBY_AUTO_VALUE cubby_value *stored = NULL;
        cubby_json_parse(cubby_text_of(listener->cursor), &stored, NULL);
        recent_clear(self);
        self->values = cubby_object();
        for (size_t i = 0; cubby_value_is(stored, CUBBY_OBJECT) && i < cubby_count(stored); i++) {
            cubby_text key = cubby_key_at(stored, i);
            cubby_object_set_take(self->values,
                                  key.size == DIGEST_DIGITS ? key.data : digest_of(key.data).hex,
                                  cubby_value_ref(cubby_at(stored, i)));
        }
        self->host = listener->host;
        self->account = listener->account;
        if (stored && !cubby_value_equals(stored, self->values)) {
            store_locked(self);
        }
    }
}

void recent_set_take(recent *self, const char *key, cubby_value *value) {
    CUBBY_LOCK(&self->lock);
    self->values = self->values ?: cubby_object();
    digest name = digest_of(key);
    cubby_object_remove(self->values, name.hex);
    cubby_object_set_take(self->values, name.hex, value);
    if (cubby_count(self->values) > self->max) {
        CUBBY_AUTO_VALUE cubby_value *oldest = cubby_string_text(cubby_key_at(self->values, 0));
        cubby_object_remove(self->values, cubby_as_text(oldest).data);
    }
    if (self->host) {
        store_locked(self);
    }
}

cubby_value *recent_get(recent *self, const char *key, bool *may_be_forgotten) {
    CUBBY_LOCK(&self->lock);
    const cubby_value *value = cubby_get(self->values, digest_of(key).hex);
    if (may_be_forgotten) {
        *may_be_forgotten = !value && cubby_count(self->values) >= self->max;
    }
    return value ? cubby_value_ref(value) : NULL;
}
