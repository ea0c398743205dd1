/* The roster is this replica's own card, replaced whole at each change. */
#include "box/cluster/roster.h"

#include "sdk/core/fields.h"
#include "sdk/core/file.h"
#include "sdk/net/address.h"

#include <cubby/encoding.h>
#include <string.h>

#define ROSTER_FILE "cluster.json"
#define ROSTER_FORMAT 1
#define ADDRESS_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._:[]"

enum {
    VOLUME_DIGITS = 16,
    MAX_ROSTER_BYTES = 1 << 20,
};

struct roster {
    int state_fd;
    pthread_mutex_t mutex;
    cubby_value *card;
};

bool roster_is_address(const char *text) {
    net_address parsed;
    return text[strspn(text, ADDRESS_LETTERS)] == '\0' &&
           address_parse_listen(text, &parsed, NULL) == 0 && !parsed.unix_path &&
           strtol(parsed.port, NULL, 10) > 0;
}

cubby_value *card_volumes_at(const cubby_value *card, const char *address) {
    const cubby_value *volumes = cubby_get(card, "volumes");
    cubby_value *found = cubby_array();
    for (size_t i = 0; i < cubby_count(volumes); i++) {
        if (cubby_text_equals(cubby_as_text(cubby_at(volumes, i)), address)) {
            cubby_array_push_take(found, cubby_string_text(cubby_key_at(volumes, i)));
        }
    }
    return found;
}

static bool holds_address(const cubby_value *value) {
    return roster_is_address(cubby_as_string(value, ""));
}

#define ADDRESS FIELD_TEXT, .test = holds_address, .wanted = "HOST:PORT"

static const field card_fields[] = {
    {"volume", FIELD_TEXT | FIELD_REQUIRED},
    {"replica", FIELD_REQUIRED | ADDRESS},
    {"volumes", FIELD_OBJECT | FIELD_REQUIRED, FIELD_EACH(ADDRESS)},
    {"forgotten", FIELD_OBJECT | FIELD_REQUIRED},
    {0},
};

static int card_check_form(const cubby_value *card, cubby_error *error) {
    CUBBY_TRY(fields_check_format(card, "format", ROSTER_FORMAT, error));
    return fields_check(card, card_fields, FIELDS_OPEN, error);
}

/* Whether the replica that showed `card` may take part, by what `known` says. */
static int card_judge(const cubby_value *known, const cubby_value *card, cubby_error *error) {
    const char *address = cubby_get_string(card, "replica", "");
    const char *volume = cubby_get_string(card, "volume", "");
    if (cubby_get(cubby_get(known, "forgotten"), volume)) {
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "%s runs on the volume %s, which was forgotten; give it an empty one",
                          address, volume);
    }
    CUBBY_AUTO_VALUE cubby_value *listed = card_volumes_at(known, address);
    for (size_t i = 0; i < cubby_count(listed); i++) {
        const char *earlier = cubby_as_string(cubby_at(listed, i), "");
        if (strcmp(earlier, volume) != 0) {
            return cubby_fail(error, CUBBY_UNAVAILABLE,
                              "%s came back without its volume; restore that, or give up its boxes "
                              "with DELETE /cluster/volumes/%s",
                              address, earlier);
        }
    }
    return 0;
}

/* With the mutex held, once the roster is shared. */
static int store_take(roster *self, cubby_value *card, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *next = card;
    if (cubby_value_equals(next, self->card)) {
        return 0;
    }
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_ROSTER_BYTES);
    CUBBY_TRY(cubby_json_write(&text, next, error));
    CUBBY_TRY(file_replace(self->state_fd, ROSTER_FILE, cubby_buffer_text(&text), 0600, error));
    cubby_value_free(self->card);
    self->card = CUBBY_MOVE(next);
    return 0;
}

static int unite(roster *self, const cubby_value *more_volumes, const cubby_value *more_forgotten,
                 cubby_error *error) {
    cubby_value *forgotten = cubby_value_copy(cubby_get(self->card, "forgotten"));
    cubby_object_merge(forgotten, more_forgotten);
    cubby_value *volumes = cubby_object();
    cubby_object_merge(volumes, more_volumes);
    cubby_object_merge(volumes, cubby_get(self->card, "volumes"));
    for (size_t i = 0; i < cubby_count(forgotten); i++) {
        cubby_object_remove(volumes, cubby_key_at(forgotten, i).data);
    }
    cubby_value *next = cubby_value_copy(self->card);
    cubby_object_set_take(next, "volumes", volumes);
    cubby_object_set_take(next, "forgotten", forgotten);
    return store_take(self, next, error);
}

static int card_load(int state_fd, cubby_value **card, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_ROSTER_BYTES);
    int result = file_read(state_fd, ROSTER_FILE, &text, error);
    if (result == CUBBY_NOT_FOUND) {
        return 0;
    }
    if (result < 0 || cubby_json_parse(cubby_buffer_text(&text), card, error) < 0 ||
        card_check_form(*card, error) < 0) {
        return cubby_error_prefix(error, ROSTER_FILE " in the state folder");
    }
    return 0;
}

static cubby_value *card_new(const char *address) {
    char volume[VOLUME_DIGITS + 1];
    cubby_random_hex(volume, sizeof volume);
    return CUBBY_OBJECT_OF({"format", cubby_int(ROSTER_FORMAT)}, {"replica", cubby_string(address)},
                           {"volume", cubby_string(volume)},
                           {"volumes", CUBBY_OBJECT_OF({volume, cubby_string(address)})},
                           {"forgotten", cubby_object()});
}

int roster_open(int state_fd, const char *address, roster **opened, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *card = NULL;
    CUBBY_TRY(card_load(state_fd, &card, error));
    const char *had = cubby_get_string(card, "replica", NULL);
    bool moved = had && !(address && strcmp(had, address) == 0);
    size_t alone = cubby_get(cubby_get(card, "volumes"), cubby_get_string(card, "volume", "")) != 0;
    if (moved && cubby_count(cubby_get(card, "volumes")) > alone) {
        return cubby_fail(error, CUBBY_INVALID,
                          "this state folder is one of several replicas: start it with --replica "
                          "%s, or remove its " ROSTER_FILE " to part it from the others",
                          had);
    }
    *opened = NULL;
    if (!address) {
        return 0;
    }
    CUBBY_AUTO_FREE roster *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (roster){state_fd, PTHREAD_MUTEX_INITIALIZER, moved ? NULL : CUBBY_MOVE(card)};
    CUBBY_TRY(self->card ? 0 : store_take(self, card_new(address), error));
    *opened = CUBBY_MOVE(self);
    return 0;
}

void roster_close(roster *self) {
    if (self) {
        cubby_value_free(self->card);
        free(self);
    }
}

cubby_value *roster_card(roster *self) {
    CUBBY_LOCK(&self->mutex);
    return cubby_value_ref(self->card);
}

int roster_meet(roster *self, const cubby_value *card, cubby_error *error) {
    if (card_check_form(card, error) < 0) {
        return cubby_error_prefix(error, "cannot read what a replica says of itself");
    }
    CUBBY_LOCK(&self->mutex);
    CUBBY_TRY(unite(self, NULL, cubby_get(card, "forgotten"), error));
    CUBBY_TRY(card_judge(self->card, card, error));
    return unite(self, cubby_get(card, "volumes"), NULL, error);
}

int roster_check(roster *self, cubby_error *error) {
    CUBBY_LOCK(&self->mutex);
    return card_judge(self->card, self->card, error);
}

int roster_forget(roster *self, const char *volume, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *one = CUBBY_OBJECT_OF({volume, cubby_bool(true)});
    CUBBY_LOCK(&self->mutex);
    return unite(self, NULL, one, error);
}
