/* Members, invitations, and the room that is offered in place of an encrypted one. */
#include "tools/bot/platforms/matrix/rooms.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <string.h>

enum {
    MAX_KEPT_MEMBERS = 10000,
    MAX_NAME_BYTES = 255,
    JOIN_MS = 15000, /* For one join, and for all of a sync's joins that fail. */
};

static void set_member(cubby_value *members, const cubby_value *event) {
    const cubby_value *content = cubby_get(event, "content");
    cubby_text state = cubby_get_text(content, "membership");
    cubby_text name = cubby_text_of(cubby_get_string(content, "displayname", ""));
    bool is_present = cubby_text_equals(state, "join") || cubby_text_equals(state, "invite");
    const char *id = cubby_get_string(event, "state_key", NULL);
    if (id) {
        cubby_object_set_take(
            members, id,
            is_present ? cubby_string_text(cubby_text_head_bytes(name, MAX_NAME_BYTES)) : NULL);
    }
}

static cubby_value *kept_members(matrix *self, const char *room) {
    CUBBY_LOCK(&self->lock);
    const cubby_value *members = cubby_get(self->rooms, room);
    return members ? cubby_value_ref(members) : NULL;
}

static void forget_locked(matrix *self) {
    cubby_value_free(self->rooms);
    self->rooms = cubby_object();
    self->member_count = 0;
}

void matrix_members_forget(matrix *self) {
    CUBBY_LOCK(&self->lock);
    forget_locked(self);
}

static void keep_members(matrix *self, const char *room, const cubby_value *members) {
    CUBBY_LOCK(&self->lock);
    self->member_count -= cubby_count(cubby_get(self->rooms, room));
    cubby_object_remove(self->rooms, room);
    if (self->member_count + cubby_count(members) > MAX_KEPT_MEMBERS) {
        forget_locked(self);
    }
    if (members) {
        cubby_object_set_take(self->rooms, room, cubby_value_ref(members));
        self->member_count += cubby_count(members);
    }
}

int matrix_members(matrix *self, const char *room, const char *at, cubby_value **members,
                   cubby_wait wait, cubby_error *error) {
    if ((*members = kept_members(self, room))) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    matrix_request request = {"GET",
                              at ? MATRIX_ROOM "/members?at=%" : MATRIX_ROOM "/members",
                              {room, at},
                              .event_depth = 3};
    int code = matrix_call(self, &request, &reply, wait, error);
    CUBBY_TRY(code == CUBBY_TOO_LARGE ? 0 : code);
    /* Of a room with thousands, it is enough to know that it has more than two. */
    *members = code == 0 ? cubby_object()
                         : CUBBY_OBJECT_OF({"1", cubby_string("")}, {"2", cubby_string("")},
                                           {"3", cubby_string("")});
    const cubby_value *events = cubby_get(reply, "chunk");
    for (size_t i = 0; i < cubby_count(events); i++) {
        set_member(*members, cubby_at(events, i));
    }
    if (at) {
        keep_members(self, room, *members);
    }
    return 0;
}

void matrix_members_change(matrix *self, const char *room, const cubby_value *event) {
    CUBBY_AUTO_VALUE cubby_value *before = kept_members(self, room);
    CUBBY_AUTO_VALUE cubby_value *after = before && event ? cubby_value_copy(before) : NULL;
    if (after) {
        set_member(after, event);
    }
    keep_members(self, room, after);
}

bool matrix_is_group(const cubby_value *members) {
    return cubby_count(members) > 2;
}

size_t matrix_count_present(const cubby_value *members) {
    size_t count = 0;
    for (size_t i = 0; i < cubby_count(members); i++) {
        count += cubby_value_is(cubby_at(members, i), CUBBY_STRING);
    }
    return count;
}

/* The inviter's server chooses the earlier events, and ours adds the real invitation last. */
static const cubby_value *invitation_in(const cubby_value *room, const char *bot_id) {
    const cubby_value *events = cubby_get_path(room, "invite_state.events");
    for (size_t i = cubby_count(events); i-- > 0;) {
        const cubby_value *event = cubby_at(events, i);
        if (cubby_text_equals(cubby_get_text(event, "type"), "m.room.member") &&
            cubby_text_equals(cubby_get_text(event, "state_key"), bot_id)) {
            return event;
        }
    }
    return NULL;
}

/* Gives false if it may work later. An invitation that cannot be accepted is declined, so that its
 * sender sees that, and can invite again. */
static bool answer(matrix *self, const platform_listener *listener, const char *room,
                   const cubby_value *invitation, cubby_wait wait) {
    const char *inviter = cubby_get_string(invitation, "sender", NULL);
    chat_name chat = {listener->account, room, NULL,
                      !cubby_as_bool(cubby_get_path(invitation, "content.is_direct"), false)};
    CUBBY_AUTO_VALUE cubby_value *nothing = cubby_object();
    cubby_error error;
    int code = cubby_fail(&error, CUBBY_INVALID, "%s may not talk to the bot", inviter ?: "nobody");
    if (inviter && host_may_join(listener->host, &chat, inviter)) {
        code = matrix_call(self, &(matrix_request){"POST", MATRIX_ROOM "/join", {room}, nothing},
                           NULL, wait, &error);
    }
    bool is_final = code == CUBBY_INVALID || code == CUBBY_NOT_FOUND;
    if (code < 0) {
        cubby_log(CUBBY_LOG_INFO, "%s %s %s: %s", listener->account,
                  is_final ? "declines the invitation to" : "will try again to join", room,
                  error.message);
    }
    if (is_final) {
        code = matrix_call(self, &(matrix_request){"POST", MATRIX_ROOM "/leave", {room}, nothing},
                           NULL, wait, &error);
    }
    return code == 0 || code == CUBBY_INVALID || code == CUBBY_NOT_FOUND;
}

/* It starts anywhere, so that rooms whose servers are down cannot always be in front. */
bool matrix_answer_invitations(matrix *self, const platform_listener *listener, const char *bot_id,
                               const cubby_value *sync, cubby_wait wait) {
    const cubby_value *rooms = cubby_get_path(sync, "rooms.invite");
    size_t count = cubby_count(rooms), first = (size_t)cubby_now_ms();
    int64_t lost_ms = 0;
    bool all = true;
    for (size_t i = 0; i < count && lost_ms < JOIN_MS; i++) {
        size_t at = (first + i) % count;
        int64_t began_ms = cubby_now_ms();
        if (!answer(self, listener, cubby_key_at(rooms, at).data,
                    invitation_in(cubby_at(rooms, at), bot_id), cubby_wait_within(wait, JOIN_MS))) {
            all = false;
            lost_ms += cubby_now_ms() - began_ms;
        }
    }
    return all;
}

/* In this room the person has no power to turn encryption on. */
static int create_room(matrix *self, const char *person, cubby_value **room, cubby_wait wait,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *settings = CUBBY_OBJECT_OF(
        {"preset", cubby_string("private_chat")}, {"is_direct", cubby_bool(true)},
        {"invite", CUBBY_ARRAY_OF(cubby_string(person))},
        {"topic", cubby_string("Write to me here. I cannot read rooms that are encrypted.")});
    matrix_request request = {"POST", "/client/v3/createRoom", .json = settings};
    return matrix_call(self, &request, room, wait, error);
}

/* The bot's account data remembers each person's room, whatever becomes of the state folder. */
int matrix_offer_room(matrix *self, const char *bot_id, const char *person, const char *encrypted,
                      cubby_wait wait, cubby_error *error) {
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_text_of(person));
    matrix_request note = {"GET", "/client/v3/user/%/account_data/cubby.room.%", {bot_id, digest}};
    CUBBY_AUTO_VALUE cubby_value *noted = NULL;
    CUBBY_AUTO_VALUE cubby_value *members = NULL;
    int code = matrix_call(self, &note, &noted, wait, error);
    const char *room = cubby_get_string(noted, "room_id", NULL);
    if (room && strcmp(room, encrypted) == 0) {
        return cubby_fail(error, CUBBY_EXISTS, MATRIX_PEER " encrypts every private room");
    }
    code = room ? matrix_members(self, room, NULL, &members, wait, error) : code;
    CUBBY_TRY(code == CUBBY_NOT_FOUND ? 0 : code);
    if (members && !matrix_is_group(members)) {
        CUBBY_AUTO_VALUE cubby_value *who = CUBBY_OBJECT_OF({"user_id", cubby_string(person)});
        matrix_request invite = {"POST", MATRIX_ROOM "/invite", {room}, who};
        return cubby_get_string(members, person, NULL)
                   ? 0
                   : matrix_call(self, &invite, NULL, wait, error);
    }
    CUBBY_AUTO_VALUE cubby_value *made = NULL;
    CUBBY_TRY(create_room(self, person, &made, wait, error));
    note.method = "PUT";
    note.json = made;
    return matrix_call(self, &note, NULL, wait, error);
}
