/* A host sends each run all the state of its conversation, its actor and its runner. So a value
 * lies in the narrowest scope that lasts long enough, under a digest of whose it is. */
#include "plugin/memory/store.h"

#include "plugin/box/reuse_key.h"
#include "plugin/box/senders.h"
#include "plugin/memory/condense.h"

#include <cubby/encoding.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#define PATIENCE_MS 2000
#define TURN_WAIT_S 10
#define LOCKS 64

/* A scope grows no further beyond this, so that a run's context always fits in a message. */
#define MAX_SCOPE_BYTES ((size_t)4 << 20)

static pthread_mutex_t locks[LOCKS] = {[0 ... LOCKS - 1] = PTHREAD_MUTEX_INITIALIZER};

struct place {
    const char *scope;
    char key[96];
    pthread_mutex_t *lock;
};

void store_init(struct link *link) {
    const cubby_value *template = link->settings->key_template;
    CUBBY_AUTO_VALUE cubby_value *names = reuse_key_names(link->context), *key = NULL;
    CUBBY_AUTO_VALUE cubby_value *sender = sender_name(cubby_get(names, "sender_id"));
    CUBBY_AUTO_VALUE cubby_value *chat = sender_name(cubby_get(names, "launcher_id"));
    cubby_text type = cubby_get_text(names, "launcher_type");
    bool personal = reuse_key_is_for_one_member(template) ||
                    (cubby_text_equals(type, "person") && cubby_value_equals(sender, chat));
    if (reuse_key_lasts(template)) {
        reuse_key_fill(template, names, &key, NULL);
    }
    const cubby_value *where =
        cubby_as_text(chat).size ? chat : cubby_get(names, "conversation_id");
    CUBBY_AUTO_VALUE cubby_value *owner = CUBBY_ARRAY_OF(
        cubby_value_ref(cubby_get(names, "bot_id")), cubby_string_text(type),
        cubby_value_ref(where), cubby_value_ref(key), cubby_value_ref(personal ? sender : NULL));
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(owner);
    cubby_sha256_hex(link->state_owner, cubby_as_text(json));
    bool has_actor = cubby_as_text(cubby_get_path(link->context, "actor.actor_id")).size > 0;
    const char *shared = cubby_get_path(link->context, "state.chat") ? "chat" : "runner";
    link->lasting_scope = personal && has_actor ? "actor" : shared;
}

static struct place place_of(const struct link *link, const struct store_name *name) {
    const char *digest = link->state_owner;
    struct place place = {
        .scope = name->lasts ? link->lasting_scope : "conversation",
        .lock = &locks[strtoul(digest + CUBBY_SHA256_HEX_SIZE - 3, NULL, 16) % LOCKS]};
    snprintf(place.key, sizeof place.key, "cubby.%s.%.32s", name->name, digest);
    return place;
}

static const cubby_value *scope_at_start(const struct link *link, const struct place *place) {
    return cubby_get(cubby_get(link->context, "state"), place->scope);
}

static const cubby_value *unwrap(const cubby_value *stored, const struct store_name *name) {
    return cubby_get_int(stored, "version", 0) == name->version ? cubby_get(stored, "value") : NULL;
}

bool store_is_there(const struct link *link) {
    return cubby_host_offers(link->run, "state");
}

const cubby_value *store_get(const struct link *link, const struct store_name *name) {
    struct place place = place_of(link, name);
    return unwrap(cubby_get(scope_at_start(link, &place), place.key), name);
}

static int write_request(const struct link *link, const struct store_name *name,
                         const struct place *place, const cubby_value *stored,
                         const cubby_value *value, cubby_request *request, cubby_error *error) {
    if (cubby_get_int(stored, "version", 0) > name->version) {
        return cubby_fail(error, CUBBY_DENIED, "a later release of Cubby stored the %s",
                          name->name);
    }
    CUBBY_AUTO_VALUE cubby_value *wrapped =
        CUBBY_OBJECT_OF({"version", cubby_int(name->version)}, {"value", cubby_value_ref(value)});
    if (json_bytes(scope_at_start(link, place)) > MAX_SCOPE_BYTES &&
        json_bytes(wrapped) > json_bytes(stored)) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the host's state for this bot is full");
    }
    *request = cubby_request_state_set(place->scope, place->key, wrapped);
    return 0;
}

static int replace(struct link *link, const struct store_name *name, const struct place *place,
                   const cubby_value *stored, const cubby_value *value, cubby_error *error) {
    CUBBY_AUTO_REQUEST cubby_request request = {0};
    CUBBY_TRY(write_request(link, name, place, stored, value, &request, error));
    return link_call_patiently(link, &request, PATIENCE_MS, NULL, error);
}

int store_set(struct link *link, const struct store_name *name, const cubby_value *value,
              cubby_error *error) {
    struct place place = place_of(link, name);
    return replace(link, name, &place, cubby_get(scope_at_start(link, &place), place.key), value,
                   error);
}

int store_send(struct link *link, const struct store_name *name, const cubby_value *value,
               cubby_request *request, cubby_error *error) {
    struct place place = place_of(link, name);
    const cubby_value *stored = cubby_get(scope_at_start(link, &place), place.key);
    CUBBY_TRY(write_request(link, name, &place, stored, value, request, error));
    link_send(link, request);
    return 0;
}

static int update(struct link *link, const struct store_name *name, const struct place *place,
                  store_change *change, void *state, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *stored = NULL, *changed = NULL;
    CUBBY_AUTO_REQUEST cubby_request request = cubby_request_state_get(place->scope, place->key);
    CUBBY_TRY(link_call_patiently(link, &request, PATIENCE_MS, &stored, error));
    CUBBY_TRY(change(unwrap(stored, name), state, &changed, error));
    return changed ? replace(link, name, place, stored, changed, error) : 0;
}

int store_update(struct link *link, const struct store_name *name, store_change *change,
                 void *state, cubby_error *error) {
    struct place place = place_of(link, name);
    struct timespec until = {.tv_sec = time(NULL) + TURN_WAIT_S};
    if (pthread_mutex_timedlock(place.lock, &until) != 0) {
        return cubby_fail(error, CUBBY_BUSY, "another run is storing the %s", name->name);
    }
    int status = update(link, name, &place, change, state, error);
    pthread_mutex_unlock(place.lock);
    return status;
}
