/* The way in: a message is judged, then stored, and only then acted on. */
#include "system/thread.h"
#include "tools/host/attachment.h"
#include "tools/host/internal.h"
#include "tools/host/store/inbox.h"
#include "tools/host/store/names.h"
#include "tools/host/store/outbox.h"
#include "tools/host/store/talk.h"

#define MAX_MESSAGE_BYTES ((size_t)256 << 10)

cubby_value *message_quoted(const cubby_value *given) {
    if (!cubby_value_is(given, CUBBY_OBJECT)) {
        return NULL;
    }
    return CUBBY_OBJECT_OF(
        {"text", talk_cut(cubby_get_text(given, "text"), TALK_MAX_TEXT_BYTES)},
        {"sender", cubby_value_ref(cubby_get(given, "sender"))},
        {"sender_name", cubby_value_ref(cubby_get(given, "sender_name"))},
        {"attachments", attachments_named(cubby_get(given, "attachments"), HOST_MAX_ATTACHMENTS)});
}

static const char *id_if_valid(const char *id) {
    return id_check("message", id, NULL) == 0 ? id : NULL;
}

static cubby_value *attachments_of(const host_message *given) {
    return !given->attachments   ? NULL
           : given->chat.account ? attachments_named(given->attachments, SIZE_MAX)
                                 : cubby_value_copy(given->attachments);
}

int64_t message_sent_at_ms(const host_message *given) {
    int64_t now = cubby_epoch_ms();
    return given->sent_at_ms > 0 && given->sent_at_ms < now ? given->sent_at_ms : now;
}

static cubby_value *message_new(const host_message *given) {
    return CUBBY_OBJECT_OF(
        {"id", cubby_string(given->id)}, {"sender", cubby_string(host_message_sender(given))},
        {"sender_name", cubby_string(given->sender_name)}, {"text", cubby_string_text(given->text)},
        {"pieces", given->pieces ? cubby_value_ref(given->pieces) : NULL},
        {"attachments", attachments_of(given)},
        {"album", given->album ? cubby_string(given->album) : NULL},
        {"reply_to", given->reply_to ? cubby_string(given->reply_to) : NULL},
        {"quoted", message_quoted(given->quoted)}, {"came_ms", cubby_int(cubby_now_ms())},
        {"sent_at_ms", cubby_int(message_sent_at_ms(given))});
}

const char *host_message_sender(const host_message *message) {
    return message->sender ?: message->chat.id;
}

host_message host_message_view(chat_name name, const cubby_value *message) {
    return (host_message){.chat = name,
                          .id = cubby_get_string(message, "id", NULL),
                          .sender = cubby_get_string(message, "sender", NULL),
                          .sender_name = cubby_get_string(message, "sender_name", NULL),
                          .sent_at_ms = cubby_get_int(message, "sent_at_ms", 0),
                          .text = cubby_get_text(message, "text"),
                          .pieces = cubby_get(message, "pieces"),
                          .attachments = cubby_get(message, "attachments"),
                          .album = cubby_get_string(message, "album", NULL),
                          .reply_to = cubby_get_string(message, "reply_to", NULL)};
}

host_message message_view(const chat *self, const cubby_value *message) {
    return host_message_view(self->name, message);
}

typedef struct arrival {
    cubby_value *message;
    const char *cursor;
    bool is_done;              /* It gets no turn, so only its id is kept. */
    const cubby_value *notice; /* Replies that say why. */
    bool in_flood;
} arrival;

/* Synced: the platform is about to be told that the message came, and will not give it again. One
 * that is dropped in a flood is promised nothing, and must not keep other chats waiting. */
static int store_whole(chat *self, const arrival *came, cubby_error *error) {
    database *tables = self->host->database;
    bool promised = !chat_is_local(self) && !came->in_flood;
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, promised ? DATABASE_SYNCED : DATABASE_UNSYNCED, &transaction,
                             error));
    bool is_talk = !came->is_done && !cubby_get_bool(came->message, "is_command", false);
    CUBBY_TRY(is_talk ? group_keep(self, TALK_ADDRESSED, came->message, error) : 0);
    CUBBY_TRY(inbox_add(tables, self->address, came->message, error));
    CUBBY_AUTO_VALUE cubby_value *done = CUBBY_ARRAY_OF(cubby_value_ref(came->message));
    CUBBY_TRY(inbox_close(tables, came->is_done ? done : NULL, error));
    CUBBY_TRY(outbox_add(tables, self->address, came->notice, error));
    CUBBY_TRY(came->is_done || !promised ? 0 : inbox_note_readable(tables, self->launcher, error));
    CUBBY_TRY(host_set_cursor(self->host, self->name.account, came->cursor, error));
    return database_commit(&transaction, error);
}

/* A local message is acknowledged to nobody, so it goes on even from a full disk. */
static int store(chat *self, const arrival *came, cubby_error *error) {
    int code = store_whole(self, came, error);
    if (code < 0 && code != CUBBY_EXISTS && chat_is_local(self)) {
        cubby_object_remove(came->message, "seq");
        return 0;
    }
    return code;
}

/* Not synced by itself: from an older cursor, a platform only gives again what the inbox knows. */
int host_set_cursor(host *host, const char *account, const char *cursor, cubby_error *error) {
    return account && cursor ? inbox_set_cursor(host->database, account, cursor, error) : 0;
}

static int check_size(const chat *self, const cubby_value *message, cubby_error *error) {
    CUBBY_TRY(attachments_check(cubby_get(message, "attachments"), error));
    CUBBY_AUTO_VALUE cubby_value *json =
        chat_is_local(self) ? cubby_null() : cubby_json_string(message);
    if (cubby_value_failed(json) || cubby_as_text(json).size > MAX_MESSAGE_BYTES) {
        return cubby_fail(error, CUBBY_TOO_LARGE,
                          "it has more than %zu KiB of text; send that as a file",
                          MAX_MESSAGE_BYTES >> 10);
    }
    return 0;
}

bool chat_has_room(chat *self, task_kind kind, const cubby_value *message) {
    int64_t unsent = 0;
    if (!chat_is_local(self)) {
        outbox_count(self->host->database, self->address, &unsent, NULL);
    }
    return unsent < MAX_UNSENT_IN_CHAT && queue_has_room(self, kind, message);
}

static int check_room(chat *self, task_kind kind, const cubby_value *message, cubby_error *error) {
    if (!chat_has_room(self, kind, message)) {
        return cubby_fail(error, CUBBY_BUSY,
                          "too many are waiting. Send it again, and any that followed it, when the "
                          "earlier ones have been answered");
    }
    return 0;
}

/* Gives what the chat had been told before. */
static bool set_told_full(chat *self, bool told) {
    CUBBY_LOCK(&self->host->chats.lock);
    bool before = self->told_full;
    self->told_full = told;
    return before;
}

/* A flood gets one notice, and not a flood of them. */
static int refuse(chat *self, arrival came, cubby_error *error) {
    if (chat_is_local(self)) {
        return cubby_error_prefix(error, "that message was not taken");
    }
    bool full = error->code == CUBBY_BUSY, told = full && set_told_full(self, true);
    cubby_error_prefix(error, "That message was not taken");
    CUBBY_AUTO_VALUE cubby_value *notice = replies_of(self, REPLY_NOTICE, NULL, came.message,
                                                      cubby_text_of(told ? "" : error->message));
    CUBBY_AUTO_VALUE cubby_value *id_alone =
        CUBBY_OBJECT_OF({"id", cubby_value_ref(cubby_get(came.message, "id"))});
    int code = store(self, &(arrival){id_alone, came.cursor, true, notice, told}, error);
    if (code < 0 && full) {
        set_told_full(self, told);
    } else if (code == 0 && !told) {
        sender_send(self, NULL);
    }
    return code;
}

/* Not synced: after a power cut the notice is at worst given again, or left to the next message. */
static int explain(chat *self, const host_message *given, const cubby_value *message,
                   cubby_error *error) {
    database *tables = self->host->database;
    bool told = false;
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(inbox_note_unreadable(tables, self->launcher, given->unreadable, &told, error));
    CUBBY_AUTO_VALUE cubby_value *notice =
        replies_of(self, REPLY_NOTICE, NULL, message, cubby_text_of(told ? "" : given->unreadable));
    CUBBY_AUTO_VALUE cubby_value *id_alone = CUBBY_OBJECT_OF({"id", cubby_string(given->id)});
    CUBBY_TRY(store(self, &(arrival){id_alone, given->cursor, true, notice, told}, error));
    CUBBY_TRY(database_commit(&transaction, error));
    if (!told) {
        sender_send(self, NULL);
    }
    return 0;
}

static int receive(chat *self, const host_message *given, cubby_error *error) {
    const host_options *options = &self->host->options;
    CUBBY_AUTO_VALUE cubby_value *message = message_new(given);
    verdict answer = question_judge(self, given);
    if (answer.kind == ANSWER_YES || answer.kind == ANSWER_NO) {
        CUBBY_TRY(store(self, &(arrival){message, given->cursor, true}, error));
        question_answer(self, &answer);
        return 0;
    }
    host_route route = given->answers          ? HOST_IGNORED
                       : options->policy.route ? options->policy.route(options->user, given)
                                               : HOST_TO_AGENT;
    if (route == HOST_COMMAND_AT_ONCE) {
        return at_once_run(self, given, error);
    }
    if (route == HOST_IGNORED || (given->overheard && given->unreadable)) {
        return host_set_cursor(self->host, self->name.account, given->cursor, error);
    }
    if (given->overheard && route == HOST_TO_AGENT) {
        return group_overhear(self, given, message, error);
    }
    if (given->unreadable) {
        return explain(self, given, message, error);
    }
    task_kind kind = route == HOST_COMMAND_NOW ? TASK_COMMAND : TASK_TURN;
    cubby_object_set_take(message, "is_command", cubby_bool(route != HOST_TO_AGENT));
    arrival came = {message, given->cursor};
    if (check_room(self, kind, message, error) < 0 || check_size(self, message, error) < 0) {
        return refuse(self, came, error);
    }
    CUBBY_TRY(store(self, &came, error));
    names_note(self->host->database, given);
    set_told_full(self, false);
    queue_add(self, kind, message);
    question_answer(self, &answer);
    return 0;
}

int host_receive(host *host, const host_message *message, cubby_error *error) {
    AUTO_CHAT chat *self = NULL;
    CUBBY_TRY(id_check("message", message->id, error));
    CUBBY_TRY(id_check("sender", message->sender, error));
    CUBBY_TRY(chat_hold(host, &message->chat, &self, error));
    host_message heard = *message;
    heard.chat = self->name;
    heard.album = id_if_valid(message->album);
    heard.reply_to = id_if_valid(message->reply_to);
    heard.overheard = message->overheard && !group_is_addressed(self, &heard);
    int code = receive(self, &heard, error);
    return code == CUBBY_EXISTS
               ? host_set_cursor(host, message->chat.account, message->cursor, error)
               : code;
}

static int store_for_turn(chat *self, const host_message *given, cubby_value **message,
                          cubby_error *error) {
    *message = message_new(given);
    CUBBY_TRY(check_size(self, *message, error));
    return store(self, &(arrival){*message, given->cursor}, error);
}

static void finish_one(chat *self, const cubby_value *message) {
    CUBBY_AUTO_VALUE cubby_value *done = CUBBY_ARRAY_OF(cubby_value_ref(message));
    chat_finish(self, done, NULL);
}

static void *run_held_turn(void *turn) {
    turn_run(turn);
    return NULL;
}

static int start_held_turn(chat *self, const cubby_value *message, const turn_settings *settings,
                           host_turn **turn, cubby_error *error) {
    host_turn *made = NULL;
    CUBBY_TRY(turn_new(self, message, &made, error));
    turn_configure(made, settings);
    if (!thread_start(&made->thread, "turn", run_held_turn, made)) {
        int code = cubby_fail_errno(error, "cannot start a turn");
        turn_free(made);
        return code;
    }
    *turn = made;
    return 0;
}

int host_turn_start(host *host, const host_message *message, const turn_settings *settings,
                    host_turn **turn, cubby_error *error) {
    AUTO_CHAT chat *self = NULL;
    CUBBY_AUTO_VALUE cubby_value *stored = NULL;
    CUBBY_TRY(chat_hold(host, &message->chat, &self, error));
    CUBBY_TRY(store_for_turn(self, message, &stored, error));
    int code = start_held_turn(self, stored, settings, turn, error);
    if (code < 0) {
        finish_one(self, stored);
    } else {
        self = NULL; /* The turn holds it now. */
    }
    return code;
}

int host_turn_steer(host_turn *turn, const host_message *message, cubby_error *error) {
    host_message named = *message;
    named.sender = message->sender ?: turn->sender;
    if (!message->sender && !message->sender_name) {
        named.sender_name = cubby_get_string(turn->message, "sender_name", NULL);
    }
    CUBBY_AUTO_VALUE cubby_value *stored = NULL;
    CUBBY_TRY(store_for_turn(turn->chat, &named, &stored, error));
    int code = turn_steer(turn, stored, error);
    if (code < 0) {
        finish_one(turn->chat, stored);
    }
    return code;
}

void host_turn_free(host_turn *turn) {
    if (turn) {
        host_turn_abandon(turn);
        pthread_join(turn->thread, NULL);
        AUTO_CHAT chat *self = turn->chat;
        CUBBY_AUTO_VALUE cubby_value *unpulled = turn_unpulled(turn);
        chat_finish(self, unpulled, NULL);
        turn_free(turn);
    }
}
