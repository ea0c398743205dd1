/* Which of a room's events are new, and what each means to the host. */
#include "tools/bot/platforms/matrix/timeline.h"

#include "tools/bot/platforms/matrix/event.h"
#include "tools/bot/platforms/matrix/rooms.h"

#include <cubby/log.h>
#include <string.h>

#define MAX_PAGES 50
#define CANNOT_READ "I cannot read this room, because it is encrypted. "

static bool has(const cubby_value *object, const char *path, const char *text) {
    return cubby_text_equals(cubby_as_text(cubby_get_path(object, path)), text);
}

static const char *explanation_for(const matrix_reader *reader, const host_message *message) {
    cubby_error error;
    if (!message->chat.group &&
        host_may_join(reader->listener->host, &message->chat, message->sender)) {
        if (matrix_offer_room(reader->matrix, reader->bot_id, message->sender, message->chat.id,
                              cubby_wait_within(reader->wait, 15000), &error) == 0) {
            return CANNOT_READ "I have invited you to a room that I can read. Please write there.";
        }
        cubby_log(CUBBY_LOG_WARNING, "%s cannot offer %s a room without encryption: %s",
                  message->chat.account, message->sender, error.message);
    }
    return CANNOT_READ "Please make a room with encryption turned off, and invite me to it.";
}

/* A thumb or a tick on one of the bot's messages answers it, if that is the open question. */
static int read_reaction(const matrix_reader *reader, const char *room, const cubby_value *relation,
                         cubby_value **answer, cubby_error *error) {
    cubby_text sign = cubby_get_text(relation, "key");
    bool agrees = cubby_text_starts_with(sign, "👍") || cubby_text_starts_with(sign, "✅");
    bool refuses = cubby_text_starts_with(sign, "👎") || cubby_text_starts_with(sign, "❌");
    const char *id = matrix_event_id(relation);
    CUBBY_AUTO_VALUE cubby_value *event = NULL;
    if (id && (agrees || refuses)) {
        int code = matrix_get_event(reader->matrix, room, id, &event, reader->wait, error);
        CUBBY_TRY(
            code == CUBBY_NOT_FOUND || code == CUBBY_INVALID || code == CUBBY_TOO_LARGE ? 0 : code);
    }
    const cubby_value *content = cubby_get(event, "content");
    const char *key = cubby_get_string(content, MATRIX_KEY_FIELD, NULL);
    if (key && has(event, "sender", reader->bot_id)) {
        *answer = CUBBY_OBJECT_OF(
            {"answers", cubby_string(key)}, {"text", cubby_string(agrees ? "yes" : "no")},
            {"thread", cubby_string(matrix_thread_of(content))}, {"addressed", cubby_bool(true)});
    }
    return 0;
}

/* `newcomers` are {id: null}: those who first come into the room after the event that is being
 * read. What was said before them was said without them, however late the bot reads it. */
static void note_newcomer(cubby_value *newcomers, const cubby_value *event) {
    if (has(event, "type", "m.room.member") && !cubby_get_path(event, "unsigned.prev_content")) {
        cubby_object_set_take(newcomers, cubby_get_string(event, "state_key", ""), NULL);
    }
}

static bool was_group(const cubby_value *members, const cubby_value *newcomers) {
    size_t count = cubby_count(members);
    for (size_t i = 0; i < cubby_count(newcomers); i++) {
        count -= cubby_get_text_key(members, cubby_key_at(newcomers, i)) != NULL;
    }
    return count > 2;
}

static int take(const matrix_reader *reader, const char *room, const cubby_value *event,
                cubby_value *newcomers, cubby_error *error) {
    const char *id = matrix_event_id(event), *sender = cubby_get_string(event, "sender", NULL);
    const cubby_value *content = cubby_get(event, "content");
    const cubby_value *relation = cubby_get(content, "m.relates_to");
    if (has(event, "type", "m.room.member")) {
        matrix_members_change(reader->matrix, room, event);
        cubby_object_remove(newcomers, cubby_get_string(event, "state_key", ""));
        return 0;
    }
    if (!id || !sender || strcmp(sender, reader->bot_id) == 0) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *members = NULL;
    CUBBY_TRY(matrix_members(reader->matrix, room, reader->until, &members, reader->wait, error));
    CUBBY_AUTO_VALUE cubby_value *read = matrix_message_read(event, members, reader->bot_id);
    if (has(event, "type", "m.reaction")) {
        CUBBY_TRY(read_reaction(reader, room, relation, &read, error));
    }
    host_message message = {.chat = {reader->listener->account, room,
                                     cubby_get_string(read, "thread", NULL),
                                     was_group(members, newcomers)},
                            .id = id,
                            .sender = sender,
                            .sender_name = cubby_get_string(read, "sender_name", NULL),
                            .text = cubby_get_text(read, "text"),
                            .pieces = cubby_get(read, "pieces"),
                            .attachments = cubby_get(read, "attachments"),
                            .reply_to = cubby_get_string(read, "reply_to", NULL),
                            .answers = cubby_get_string(read, "answers", NULL)};
    bool is_addressed = cubby_get_bool(read, "addressed", false);
    if (has(event, "type", "m.room.encrypted") && cubby_get(content, "ciphertext")) {
        message.unreadable = explanation_for(reader, &message);
    } else if (cubby_get_bool(read, "from_bot", false) ||
               (message.text.size == 0 && !message.attachments && !is_addressed)) {
        return 0;
    } else {
        message.overheard =
            message.chat.group && !is_addressed && matrix_count_present(members) > 2;
    }
    int code = host_receive(reader->listener->host, &message, error);
    return code == CUBBY_INVALID ? 0 : code;
}

static bool is_own_membership(const matrix_reader *reader, const cubby_value *event) {
    return has(event, "type", "m.room.member") && has(event, "state_key", reader->bot_id);
}

static bool is_same(const cubby_value *event, const cubby_value *other) {
    return other && cubby_value_equals(cubby_get(event, "event_id"), cubby_get(other, "event_id"));
}

/* What must be read of a room's history. The events themselves are not kept: they may be large. */
typedef struct stretch {
    cubby_value *starts;     /* Each page's token, newest first. */
    cubby_value *join;       /* The event by which the bot came in, if that is new, */
    cubby_value *invitation; /* and its membership before that. */
    cubby_value *newcomers;
} stretch;

static void stretch_clear(stretch *self) {
    cubby_value_free(self->starts);
    cubby_value_free(self->join);
    cubby_value_free(self->invitation);
    cubby_value_free(self->newcomers);
}

static int get_page(const matrix_reader *reader, const char *room, const stretch *found,
                    size_t index, cubby_value **page, cubby_error *error) {
    return matrix_get_page(reader->matrix, room, "{" MATRIX_EVENT_TYPES "}",
                           cubby_as_string(cubby_at(found->starts, index), NULL),
                           found->join ? NULL : reader->since, page, reader->wait, error);
}

/* Goes back to the last sync or, in a room that the bot has just joined, to the invitation. */
static int find_stretch(const matrix_reader *reader, const char *room, stretch *found,
                        cubby_error *error) {
    for (size_t index = 0; index < MAX_PAGES;) {
        bool had_join = found->join;
        CUBBY_AUTO_VALUE cubby_value *page = NULL;
        CUBBY_TRY(get_page(reader, room, found, index, &page, error));
        const cubby_value *events = cubby_get(page, "chunk"), *end = cubby_get(page, "end");
        for (size_t i = 0; i < cubby_count(events) && !found->invitation; i++) {
            const cubby_value *event = cubby_at(events, i);
            bool is_rename = has(event, "content.membership", "join") &&
                             has(event, "unsigned.prev_content.membership", "join");
            if (!is_own_membership(reader, event)) {
                if (!found->join) {
                    note_newcomer(found->newcomers, event);
                }
                continue;
            }
            if (is_rename || is_same(event, found->join)) {
                continue;
            }
            if (found->join) {
                found->invitation = cubby_value_ref(event);
            } else if (has(event, "content.membership", "join")) {
                found->join = cubby_value_ref(event);
            }
        }
        if (found->invitation) {
            return 0;
        }
        if (found->join && !had_join) {
            continue; /* This page ended at the last sync, and the invitation is older. */
        }
        if (!cubby_as_string(end, NULL) ||
            cubby_value_equals(end, cubby_at(found->starts, index))) {
            return 0;
        }
        if (++index < MAX_PAGES) {
            cubby_array_push_take(found->starts, cubby_value_ref(end));
        }
    }
    cubby_log(CUBBY_LOG_WARNING, "%s reads only the last 1,000 new events of %s",
              reader->listener->account, room);
    return 0;
}

/* Of what came before the bot did, it takes only what its inviter has said since the invitation. */
static int read_history(const matrix_reader *reader, const char *room, cubby_error *error) {
    CUBBY_CLEANUP(stretch_clear)
    stretch found = {CUBBY_ARRAY_OF(cubby_string(reader->until)), .newcomers = cubby_object()};
    matrix_members_change(reader->matrix, room, NULL);
    CUBBY_TRY(find_stretch(reader, room, &found, error));
    bool is_in = !found.join;
    const char *inviter = NULL;
    for (size_t index = cubby_count(found.starts); index-- > 0;) {
        CUBBY_AUTO_VALUE cubby_value *page = NULL;
        CUBBY_TRY(get_page(reader, room, &found, index, &page, error));
        const cubby_value *events = cubby_get(page, "chunk");
        for (size_t i = cubby_count(events); i-- > 0;) {
            const cubby_value *event = cubby_at(events, i);
            if (is_in || (inviter && has(event, "sender", inviter) &&
                          cubby_get_int(event, "origin_server_ts", 0) >= reader->first_start_ms)) {
                CUBBY_TRY(take(reader, room, event, found.newcomers, error));
            }
            is_in |= is_same(event, found.join);
            if (is_same(event, found.invitation) && has(event, "content.membership", "invite")) {
                inviter = cubby_get_string(found.invitation, "sender", NULL);
            }
        }
    }
    return 0;
}

int matrix_read_room(const matrix_reader *reader, const char *room, const cubby_value *timeline,
                     cubby_error *error) {
    const cubby_value *events = cubby_get(timeline, "events");
    bool is_whole = timeline && !cubby_get_bool(timeline, "limited", false);
    CUBBY_AUTO_VALUE cubby_value *newcomers = cubby_object();
    for (size_t i = 0; i < cubby_count(events); i++) {
        note_newcomer(newcomers, cubby_at(events, i));
        is_whole &= !is_own_membership(reader, cubby_at(events, i));
    }
    for (size_t i = 0; is_whole && i < cubby_count(events); i++) {
        CUBBY_TRY(take(reader, room, cubby_at(events, i), newcomers, error));
    }
    return is_whole ? 0 : read_history(reader, room, error);
}
