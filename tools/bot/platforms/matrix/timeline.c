/* Which of a room's events are new, and what each means to the host. */
#include "tools/bot/platforms/matrix/account.h"

#include <cubby/log.h>

enum {
    MAX_PAGES = 50,
    MAX_PAGE_BYTES = 16 << 20, /* 20 events, each with two bundled in it, at their largest. */
    OFFER_MS = 30000,
};

#define CANNOT_READ "I cannot read this room, because it is encrypted. "

int matrix_get_event(matrix *self, const char *room, const char *id, cubby_value **event,
                     cubby_wait wait, cubby_error *error) {
    web_request request = {"GET", MATRIX_ROOM "/event/%", {room, id}, .event_depth = 1};
    return web_call_take(&self->api, request, event, wait, error);
}

int matrix_get_page(matrix *self, const char *room, const char *filter, const char *from,
                    const char *to, cubby_value **page, cubby_wait wait, cubby_error *error) {
#define PAGE MATRIX_ROOM "/messages?dir=b&limit=20&filter=%"
    const char *path = !from ? PAGE : !to ? PAGE "&from=%" : PAGE "&from=%&to=%";
    web_request request = {
        "GET", path, {room, filter, from, to}, .event_depth = 3, .max_bytes = MAX_PAGE_BYTES};
    return web_call_take(&self->api, request, page, wait, error);
}

/* One reading of a room. */
typedef struct reading {
    const matrix_reader *reader;
    const char *room;
    cubby_wait wait;
    cubby_value *members, *title;

    /* {id: null}: those who first come into the room after the event that is being read. What was
     * said before them was said without them, however late the bot reads it. */
    cubby_value *newcomers;

    /* What must be read of its history. Only one page is kept, since they may be large. */
    const char *since;
    cubby_value *starts;     /* Each page's token, newest first. */
    cubby_value *newest;     /* The first of those pages. */
    cubby_value *join;       /* The event by which the bot came in, if that is new, */
    cubby_value *invitation; /* and its membership before that. */
} reading;

static void reading_clear(reading *self) {
    cubby_value *owned[] = {self->members, self->title, self->newcomers, self->starts,
                            self->newest,  self->join,  self->invitation};
    for (size_t i = 0; i < CUBBY_COUNT(owned); i++) {
        cubby_value_free(owned[i]);
    }
}

/* An offer that meets a rate limit is made later, and the explanation waits for it. */
static int explain_encryption(const reading *self, const char *sender, bool group,
                              cubby_value **heard, cubby_error *error) {
    const matrix_reader *reader = self->reader;
    chat_name chat = {reader->listener->account, self->room};
    const char *words =
        CANNOT_READ "Please make a room with encryption turned off, and invite me to it.";
    if (!group && host_may_join(reader->listener->host, &chat, sender)) {
        int code = matrix_offer_room(reader->matrix, reader->bot_id, sender, self->room,
                                     cubby_wait_within(self->wait, OFFER_MS), error);
        CUBBY_TRY(code == CUBBY_BUSY || code == CUBBY_CANCELLED ? code : 0);
        if (code == 0) {
            words = CANNOT_READ "I have invited you to a room that I can read. Please write there.";
        } else {
            cubby_log(CUBBY_LOG_WARNING, "%s cannot offer %s a room without encryption: %s",
                      chat.account, sender, error->message);
        }
    }
    *heard = CUBBY_OBJECT_OF({"unreadable", cubby_string(words)});
    return 0;
}

/* "yes" or "no" if the event is a thumb, a tick or a cross. */
static const char *sign_of(const cubby_value *event) {
    const cubby_value *relation = cubby_get(cubby_get(event, "content"), "m.relates_to");
    cubby_text sign = cubby_get_text(relation, "key");
    return !event_has(event, "type", "m.reaction") || !matrix_event_id(relation)    ? NULL
           : cubby_text_starts_with(sign, "👍") || cubby_text_starts_with(sign, "✅") ? "yes"
           : cubby_text_starts_with(sign, "👎") || cubby_text_starts_with(sign, "❌") ? "no"
                                                                                    : NULL;
}

/* A sign on one of the bot's messages answers it, if that is the open question. */
static int read_sign(const reading *self, const cubby_value *reaction, cubby_value **answer,
                     cubby_error *error) {
    const char *id = matrix_event_id(cubby_get(cubby_get(reaction, "content"), "m.relates_to"));
    CUBBY_AUTO_VALUE cubby_value *event = NULL;
    int code = matrix_get_event(self->reader->matrix, self->room, id, &event, self->wait, error);
    CUBBY_TRY(failure_is_final(code) ? 0 : code);
    const cubby_value *content = cubby_get(event, "content");
    const char *key = cubby_get_string(content, MATRIX_KEY_FIELD, NULL);
    if (key && event_has(event, "sender", self->reader->bot_id)) {
        *answer = CUBBY_OBJECT_OF(
            {"answers", cubby_string(key)}, {"text", cubby_string(sign_of(reaction))},
            {"thread", cubby_string(matrix_thread_of(content))}, {"addressed", cubby_bool(true)});
    }
    return 0;
}

static bool is_encrypted(const cubby_value *event) {
    return event_has(event, "type", "m.room.encrypted") &&
           cubby_get_path(event, "content.ciphertext");
}

static int take(const reading *self, const cubby_value *event, cubby_error *error) {
    const char *bot_id = self->reader->bot_id, *sender = cubby_get_string(event, "sender", NULL);
    if (event_has(event, "type", "m.room.member")) {
        cubby_object_remove(self->newcomers, cubby_get_string(event, "state_key", ""));
        return 0;
    }
    if (!matrix_event_id(event) || !sender || event_has(event, "sender", bot_id)) {
        return 0;
    }
    size_t so_far = cubby_count(self->members), present = 0;
    for (size_t i = 0; i < cubby_count(self->members); i++) {
        so_far -= cubby_get_text_key(self->newcomers, cubby_key_at(self->members, i)) != NULL;
        present += cubby_value_is(cubby_at(self->members, i), CUBBY_STRING);
    }
    CUBBY_AUTO_VALUE cubby_value *heard = matrix_message_read(event, self->members, bot_id);
    CUBBY_TRY(sign_of(event) ? read_sign(self, event, &heard, error) : 0);
    CUBBY_TRY(is_encrypted(event) ? explain_encryption(self, sender, so_far > 2, &heard, error)
                                  : 0);
    if (!heard) {
        return 0;
    }
    /* Whoever is left alone with the bot needs no mention, unless they say nothing. */
    bool is_called =
        is_encrypted(event) ||
        (present <= 2 && (cubby_get_text(heard, "text").size || cubby_get(heard, "attachments")));
    event_with_take(heard, CUBBY_OBJECT_OF({"chat", cubby_string(self->room)},
                                           {"group", cubby_bool(so_far > 2)},
                                           {"chat_title", cubby_value_ref(self->title)},
                                           {"id", cubby_string(matrix_event_id(event))},
                                           {"sender", cubby_string(sender)},
                                           {"addressed", is_called ? cubby_bool(true) : NULL}));
    return incoming_receive(self->reader->listener, heard, error);
}

static bool changes_room(const cubby_value *event) {
    return event_has(event, "type", "m.room.member") || event_has(event, "type", "m.room.name") ||
           event_has(event, "type", "m.room.canonical_alias");
}

int matrix_read_timeline(const matrix_reader *reader, const char *room, const cubby_value *timeline,
                         cubby_error *error) {
    CUBBY_CLEANUP(reading_clear)
    reading self = {reader, room, .members = matrix_members_kept(reader->matrix, room),
                    .title = matrix_title_kept(reader->matrix, room)};
    const cubby_value *events = cubby_get(timeline, "events");
    bool is_plain = self.members && !cubby_get_bool(timeline, "limited", false);
    for (size_t i = 0; i < cubby_count(events); i++) {
        const cubby_value *event = cubby_at(events, i);
        is_plain &= !changes_room(event) && !sign_of(event) &&
                    !(is_encrypted(event) && !matrix_is_group(self.members));
    }
    for (size_t i = 0; is_plain && i < cubby_count(events); i++) {
        CUBBY_TRY(take(&self, cubby_at(events, i), error));
    }
    return is_plain;
}

/* As a group's notice it waits for no list of members, which may be just what cannot be read. */
int matrix_tell_missed(const matrix_reader *reader, const char *room, const char *cause,
                       cubby_error *error) {
    const platform_listener *listener = reader->listener;
    cubby_log(CUBBY_LOG_WARNING, "%s skips messages of %s: %s", listener->account, room, cause);
    return host_tell(listener->host, &(chat_name){listener->account, room, NULL, true}, NULL,
                     "I could not read some of the messages here. If one of yours has had no "
                     "answer, please send it again.",
                     error);
}

static bool is_same(const cubby_value *event, const cubby_value *other) {
    return other && cubby_value_equals(cubby_get(event, "event_id"), cubby_get(other, "event_id"));
}

static int get_page(const reading *self, size_t index, cubby_value **page, cubby_error *error) {
    return matrix_get_page(self->reader->matrix, self->room, "{" MATRIX_EVENT_TYPES "}",
                           cubby_as_string(cubby_at(self->starts, index), NULL),
                           self->join ? NULL : self->since, page, self->wait, error);
}

/* Each is older than the last. A change of name is a join too. */
static void note_membership(reading *self, const cubby_value *event) {
    bool joins = event_has(event, "content.membership", "join");
    if (!event_has(event, "state_key", self->reader->bot_id)) {
        if (!self->join && !cubby_get_path(event, "unsigned.prev_content")) {
            cubby_object_set_take(self->newcomers, cubby_get_string(event, "state_key", ""), NULL);
        }
    } else if (!(joins && event_has(event, "unsigned.prev_content.membership", "join")) &&
               !is_same(event, self->join) && (self->join || joins)) {
        *(self->join ? &self->invitation : &self->join) = cubby_value_ref(event);
    }
}

/* Goes back to the last sync or, in a room that the bot has just joined, to the invitation. Gives 1
 * if that is too far. */
static int find_pages(reading *self, cubby_error *error) {
    for (size_t index = 0;;) {
        bool had_join = self->join;
        CUBBY_AUTO_VALUE cubby_value *page = NULL;
        CUBBY_TRY(get_page(self, index, &page, error));
        const cubby_value *events = cubby_get(page, "chunk"), *end = cubby_get(page, "end");
        for (size_t i = 0; i < cubby_count(events) && !self->invitation; i++) {
            if (event_has(cubby_at(events, i), "type", "m.room.member")) {
                note_membership(self, cubby_at(events, i));
            }
        }
        if (self->join && !had_join && !self->invitation) {
            continue; /* This page ended at the last sync, and the invitation is older. */
        }
        self->newest = self->newest ?: cubby_value_ref(page);
        if (self->invitation || !cubby_as_string(end, NULL) ||
            cubby_value_equals(end, cubby_at(self->starts, index))) {
            cubby_array_remove(self->starts, index, index > 0 && cubby_count(events) == 0);
            return 0;
        }
        if (++index == MAX_PAGES) {
            return 1;
        }
        cubby_array_push_take(self->starts, cubby_value_ref(end));
    }
}

/* Of what came before the bot did, it takes only what its inviter has said since the invitation. */
int matrix_read_history(const matrix_reader *reader, backlog_try *attempt, cubby_error *error) {
    const char *until = cubby_get_string(attempt->job, "to", NULL), *inviter = NULL;
    CUBBY_CLEANUP(reading_clear)
    reading self = {reader,
                    attempt->key,
                    attempt->wait,
                    .newcomers = cubby_object(),
                    .since = cubby_get_string(attempt->job, "from", NULL),
                    .starts = CUBBY_ARRAY_OF(cubby_string(until))};
    CUBBY_TRY(matrix_members(reader->matrix, self.room, until, &self.members, self.wait, error));
    int is_too_far = find_pages(&self, error);
    CUBBY_TRY(is_too_far);
    if (matrix_is_group(self.members)) {
        self.title = matrix_title_read(reader->matrix, self.room, self.wait);
    }
    bool is_in = !self.join;
    for (size_t index = cubby_count(self.starts); index-- > 0;) {
        CUBBY_AUTO_VALUE cubby_value *page = NULL;
        CUBBY_TRY(index > 0 ? get_page(&self, index, &page, error) : 0);
        const cubby_value *events = cubby_get(page ?: self.newest, "chunk");
        for (size_t i = cubby_count(events); i-- > 0;) {
            const cubby_value *event = cubby_at(events, i);
            if (is_in || (inviter && event_has(event, "sender", inviter) &&
                          cubby_get_int(event, "origin_server_ts", 0) >= reader->first_start_ms)) {
                CUBBY_TRY(take(&self, event, error));
            }
            is_in |= is_same(event, self.join);
            if (is_same(event, self.invitation) &&
                event_has(event, "content.membership", "invite")) {
                inviter = cubby_get_string(self.invitation, "sender", NULL);
            }
        }
    }
    return is_too_far && !self.join
               ? matrix_tell_missed(reader, self.room, "it has over 1,000 new events", error)
               : 0;
}
