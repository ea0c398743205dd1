/* Who is in the bot's rooms, what those are called, and the room that is offered in place of an
 * encrypted one. */
#include "tools/bot/platforms/matrix/account.h"

#include <cubby/encoding.h>

enum {
    MAX_KEPT_MEMBERS = 10000,
    MAX_NAME_BYTES = 255,
    TITLE_MS = 3000,
};

cubby_value *matrix_members_kept(matrix *self, const char *room) {
    CUBBY_LOCK(&self->lock);
    const cubby_value *members = cubby_get(self->rooms, room);
    return cubby_value_is(members, CUBBY_OBJECT) ? cubby_value_ref(members) : NULL;
}

static void forget_locked(matrix *self) {
    cubby_value_free(self->rooms);
    self->rooms = cubby_object();
    cubby_value_free(self->titles);
    self->titles = cubby_object();
    self->member_count = 0;
}

void matrix_members_forget(matrix *self) {
    CUBBY_LOCK(&self->lock);
    forget_locked(self);
}

void matrix_members_expect(matrix *self, const char *room, const char *at) {
    CUBBY_LOCK(&self->lock);
    self->member_count -= cubby_count(cubby_get(self->rooms, room));
    cubby_object_set_take(self->rooms, room, cubby_string(at));
}

/* If a later sync has named the room meanwhile, these may be out of date already. */
static void keep_members(matrix *self, const char *room, const char *at,
                         const cubby_value *members) {
    CUBBY_LOCK(&self->lock);
    if (at && cubby_text_equals(cubby_get_text(self->rooms, room), at)) {
        if (self->member_count + cubby_count(members) > MAX_KEPT_MEMBERS) {
            forget_locked(self);
        }
        cubby_object_set_take(self->rooms, room, cubby_value_ref(members));
        self->member_count += cubby_count(members);
    }
}

int matrix_members(matrix *self, const char *room, const char *at, cubby_value **members,
                   cubby_wait wait, cubby_error *error) {
    if ((*members = matrix_members_kept(self, room))) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    const char *path = at ? MATRIX_ROOM "/members?at=%" : MATRIX_ROOM "/members";
    web_request request = {"GET", path, {room, at}, .event_depth = 3};
    int code = web_call_take(&self->api, request, &reply, wait, error);
    CUBBY_TRY(code == CUBBY_TOO_LARGE ? 0 : code);
    /* Of a room with thousands, it is enough to know that it has more than two. */
    *members = code == 0 ? cubby_object()
                         : CUBBY_OBJECT_OF({"1", cubby_string("")}, {"2", cubby_string("")},
                                           {"3", cubby_string("")});
    const cubby_value *events = cubby_get(reply, "chunk");
    for (size_t i = 0; i < cubby_count(events); i++) {
        const cubby_value *event = cubby_at(events, i), *content = cubby_get(event, "content");
        cubby_text name = cubby_text_of(cubby_get_string(content, "displayname", ""));
        bool is_present =
            event_has(content, "membership", "join") || event_has(content, "membership", "invite");
        cubby_object_set_take(
            *members, cubby_get_string(event, "state_key", ""),
            is_present ? cubby_string_text(cubby_text_head_bytes(name, MAX_NAME_BYTES)) : NULL);
    }
    keep_members(self, room, at, *members);
    return 0;
}

cubby_value *matrix_title_kept(matrix *self, const char *room) {
    CUBBY_LOCK(&self->lock);
    return cubby_value_ref(cubby_get(self->titles, room));
}

cubby_value *matrix_title_read(matrix *self, const char *room, cubby_wait wait) {
    static const char *const places[][2] = {{"m.room.name", "name"},
                                            {"m.room.canonical_alias", "alias"}};
    wait = cubby_wait_within(wait, TITLE_MS);
    CUBBY_AUTO_VALUE cubby_value *state = NULL;
    cubby_text title = {""};
    for (size_t i = 0; i < CUBBY_COUNT(places) && title.size == 0; i++) {
        cubby_error error;
        cubby_value_clear(&state);
        web_request request = {"GET", MATRIX_ROOM "/state/%/", {room, places[i][0]}};
        int code = web_call_take(&self->api, request, &state, wait, &error);
        if (code < 0 && code != CUBBY_NOT_FOUND) {
            return cubby_null();
        }
        title = cubby_text_head_bytes(cubby_get_text(state, places[i][1]), MAX_NAME_BYTES);
    }
    cubby_value *read = cubby_string_text(title);
    CUBBY_LOCK(&self->lock);
    cubby_object_set_take(self->titles, room, cubby_value_ref(read));
    return read;
}

bool matrix_is_group(const cubby_value *members) {
    return cubby_count(members) > 2;
}

bool matrix_is_deserted(const cubby_value *members) {
    size_t present = 0;
    for (size_t i = 0; i < cubby_count(members); i++) {
        present += cubby_value_is(cubby_at(members, i), CUBBY_STRING);
    }
    return cubby_count(members) > 1 && present <= 1;
}

/* The bot's account data remembers each person's room, whatever becomes of the state folder. */
int matrix_offer_room(matrix *self, const char *bot_id, const char *person, const char *encrypted,
                      cubby_wait wait, cubby_error *error) {
    CUBBY_LOCK(&self->offering);
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_text_of(person));
    web_request note = {"GET", MATRIX_V3 "/user/%/account_data/cubby.room.%", {bot_id, digest}};
    CUBBY_AUTO_VALUE cubby_value *noted = NULL, *members = NULL, *made = NULL;
    int code = web_call_take(&self->api, note, &noted, wait, error);
    const char *room = cubby_get_string(noted, "room_id", NULL);
    if (event_has(noted, "room_id", encrypted)) {
        return cubby_fail(error, CUBBY_EXISTS, MATRIX_PEER " encrypts every private room");
    }
    code = room ? matrix_members(self, room, NULL, &members, wait, error) : code;
    CUBBY_TRY(code == CUBBY_NOT_FOUND ? 0 : code);
    if (members && !matrix_is_group(members)) {
        if (cubby_get_string(members, person, NULL)) {
            return 0;
        }
        cubby_value *who = CUBBY_OBJECT_OF({"user_id", cubby_string(person)});
        web_request invite = {"POST", MATRIX_ROOM "/invite", {room}, who};
        return web_call_take(&self->api, invite, NULL, wait, error);
    }
    /* In such a room the person has no power to turn encryption on. */
    cubby_value *settings = CUBBY_OBJECT_OF(
        {"preset", cubby_string("private_chat")}, {"is_direct", cubby_bool(true)},
        {"invite", CUBBY_ARRAY_OF(cubby_string(person))},
        {"topic", cubby_string("Write to me here. I cannot read rooms that are encrypted.")});
    web_request create = {"POST", MATRIX_V3 "/createRoom", .json = settings};
    CUBBY_TRY(web_call_take(&self->api, create, &made, wait, error));
    note.method = "PUT";
    note.json = CUBBY_MOVE(made);
    return web_call_take(&self->api, note, NULL, wait, error);
}
