/* A woken turn is a message of the inbox that no platform gave. Its `id` is that of the message
 * that asked, which its replies answer. The inbox knows it by `wake_id`. */
#include "tools/host/wake.h"

#include "tools/host/internal.h"
#include "tools/host/store/inbox.h"
#include "tools/host/store/talk.h"

#define MAX_TEXT_BYTES ((size_t)64 << 10)
#define QUOTED_BYTES 200

static const char NOBODY_WROTE[] =
    "Nobody has just written. The chat system started this turn, and your answer goes to the "
    "person who asked for it earlier.";

static cubby_value *pieces_of(const host_wakeup *wakeup) {
    cubby_value *remark =
        cubby_string_printf("%s %.*s", NOBODY_WROTE, (int)wakeup->reason.size, wakeup->reason.data);
    cubby_value *text = talk_cut(wakeup->text, MAX_TEXT_BYTES);
    if (wakeup->kind == WAKE_JOB) {
        text = CUBBY_OBJECT_OF({"quote", text}, {"sender", cubby_string("")},
                               {"name", cubby_string("the box")});
    }
    return CUBBY_ARRAY_OF(CUBBY_OBJECT_OF({"remark", remark}), text);
}

static cubby_value *summary_of(const host_wakeup *wakeup) {
    CUBBY_AUTO_VALUE cubby_value *start = talk_cut(wakeup->text, QUOTED_BYTES);
    return wakeup->summary
               ? cubby_string(wakeup->summary)
               : cubby_string_printf("A schedule was due: \"%s\".", cubby_as_text(start).data);
}

static cubby_value *message_of(const host_wakeup *wakeup) {
    return CUBBY_OBJECT_OF({"wake", cubby_int(wakeup->kind)},
                           {"wake_id", cubby_string_printf("wake %s", wakeup->id)},
                           {"depth", cubby_int(wakeup->depth)}, {"summary", summary_of(wakeup)},
                           {"id", cubby_string(wakeup->reply_to)},
                           {"sender", cubby_string(wakeup->sender ?: wakeup->chat.id)},
                           {"sender_name", cubby_string(wakeup->sender_name)},
                           {"text", wakeup->summary ? cubby_string(wakeup->summary)
                                                    : talk_cut(wakeup->text, MAX_TEXT_BYTES)},
                           {"pieces", pieces_of(wakeup)}, {"came_ms", cubby_int(cubby_now_ms())},
                           {"sent_at_ms", cubby_int(cubby_epoch_ms())});
}

/* It is added before the room is looked at, so that a repeat is known in a full chat too. */
static int store(chat *self, cubby_value *message, cubby_error *error) {
    database *tables = self->host->database;
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_SYNCED, &transaction, error));
    CUBBY_TRY(inbox_add(tables, self->address, message, error));
    if (halt_is_on(self, cubby_get_string(message, "sender", ""))) {
        return cubby_fail(error, CUBBY_BUSY, "the chat's work is being ended");
    }
    if (!chat_has_room(self, TASK_TURN, message)) {
        return cubby_fail(error, CUBBY_BUSY, "too many messages wait in the chat");
    }
    return database_commit(&transaction, error);
}

int host_wake(host *host, const host_wakeup *wakeup, cubby_error *error) {
    AUTO_CHAT chat *self = NULL;
    CUBBY_TRY(id_check("woken turn", wakeup->id ?: "", error));
    CUBBY_TRY(id_check("sender", wakeup->sender, error));
    CUBBY_TRY(chat_hold(host, &wakeup->chat, &self, error));
    CUBBY_AUTO_VALUE cubby_value *message = message_of(wakeup);
    if (cubby_value_failed(message)) {
        return cubby_fail_memory(error);
    }
    const host_options *options = &host->options;
    if (options->policy.may_talk &&
        !options->policy.may_talk(options->user, &self->name,
                                  cubby_get_string(message, "sender", ""))) {
        return cubby_fail(error, CUBBY_DENIED, "the sender may no longer talk to the bot");
    }
    int code = store(self, message, error);
    if (code == 0) {
        queue_add(self, TASK_TURN, message);
    }
    return code == CUBBY_EXISTS ? 0 : code;
}

cubby_value *wake_notice(const chat *self, const cubby_value *message, const char *outcome) {
    CUBBY_AUTO_VALUE cubby_value *words =
        cubby_string_printf("%s %s", cubby_get_string(message, "summary", ""), outcome);
    return replies_of(self, REPLY_NOTICE, NULL, message, cubby_as_text(words));
}

wake_kind host_turn_wake_kind(const host_turn *turn) {
    return (wake_kind)cubby_get_int(turn->message, "wake", WAKE_NONE);
}

int64_t host_turn_wake_depth(const host_turn *turn) {
    return cubby_get_int(turn->message, "depth", -1) + 1;
}
