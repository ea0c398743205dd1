/* Growing answers and progress lines. A draft has a row in the outbox from before its first send
 * until an answer has taken its place or it has been removed, so no crash leaves one standing. */
#include "tools/host/internal.h"
#include "tools/host/store/outbox.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define DRAFT_DELAY_MS 1000 /* An answer that is written sooner is one message. */
#define PROGRESS_DELAY_MS 8000
#define PROGRESS_INTERVAL_MS 5000
#define FAILURE_PAUSE_MS 5000
#define MINUTE_MS 60000
#define UNFINISHED " …"

/* Fixed words: a tool's arguments and results may hold secrets, and its name is the model's. */
static const char *words_for(const char *tool) {
    static const char *const known[][2] = {
        {"exec", "running a command"},
        {"shell", "running a command"},
        {"wait", "waiting for a command"},
        {"python", "running Python"},
        {"read", "reading a file"},
        {"write", "writing a file"},
        {"edit", "editing a file"},
        {"browser", "using the browser"},
        {"export_box_files", "sending files"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(known); i++) {
        if (strcmp(tool, known[i][0]) == 0) {
            return known[i][1];
        }
    }
    return "using a tool";
}

static void set_next_locked(drafts *own, cubby_value *text, const char *doing, int64_t due_ms) {
    cubby_value_free(own->text);
    own->text = text;
    own->doing = doing;
    own->due_ms = due_ms;
}

static bool is_of(const drafts *own, const host_turn *turn) {
    return cubby_text_equals(cubby_get_text(own->run, "run_id"), turn->id);
}

static drafts *drafts_of_locked(host_turn *turn) {
    drafts *own = &turn->chat->sender.drafts;
    if (!is_of(own, turn)) {
        cubby_value_free(own->run);
        own->run = CUBBY_OBJECT_OF({"run_id", cubby_string(turn->id)},
                                   {"sender", cubby_value_ref(cubby_get(turn->message, "sender"))},
                                   {"id", cubby_value_ref(cubby_get(turn->message, "id"))});
        own->narrated = 0;
        own->steps = 0;
    }
    return own;
}

/* A delta has all that the run has said. A terminal shows that, but the answer will be only what
 * follows the last tool call or interim answer. Gives whether the sender has news. */
static bool take_delta(host_turn *turn, const cubby_value *chunk, const cubby_value *all) {
    CUBBY_LOCK(&turn->host->chats.lock);
    drafts *own = drafts_of_locked(turn);
    cubby_text text = cubby_as_text(all);
    if (chat_is_local(turn->chat)) {
        set_next_locked(own, text.size > 0 ? cubby_value_ref(all) : NULL, NULL, 0);
        return text.size > 0;
    }
    if (cubby_count(cubby_get(chunk, "tool_calls")) > 0 || cubby_get(chunk, "interim")) {
        own->narrated = text.size;
    }
    if (text.size <= own->narrated || cubby_get_bool(chunk, "is_final", false)) {
        return false;
    }
    bool is_first = !own->text;
    int64_t due = !is_first ? own->due_ms : own->is_writing ? 0 : cubby_now_ms() + DRAFT_DELAY_MS;
    set_next_locked(own, cubby_string_text(cubby_text_tail_bytes(text, text.size - own->narrated)),
                    NULL, due);
    own->is_writing = true;
    return is_first;
}

void draft_show_delta(host_turn *turn, const cubby_value *chunk) {
    CUBBY_AUTO_VALUE cubby_value *all =
        chat_platform(turn->chat)->edit ? message_text(chunk) : NULL;
    if (all && take_delta(turn, chunk, all)) {
        sender_wake(turn->chat);
    }
}

void draft_show_tool(host_turn *turn, const char *name) {
    if (!chat_platform(turn->chat)->edit || chat_is_local(turn->chat)) {
        return;
    }
    pthread_mutex_lock(&turn->host->chats.lock);
    drafts *own = drafts_of_locked(turn);
    own->work_began_ms = own->steps++ ? own->work_began_ms : cubby_now_ms();
    own->has_worked = true;
    own->is_writing = false;
    set_next_locked(own, NULL, words_for(name), own->work_began_ms + PROGRESS_DELAY_MS);
    pthread_mutex_unlock(&turn->host->chats.lock);
    sender_wake(turn->chat);
}

/* Gives whether the turn was the one that may have a draft. */
static bool take_back(host_turn *turn, bool ends) {
    CUBBY_LOCK(&turn->host->chats.lock);
    drafts *own = &turn->chat->sender.drafts;
    if (!is_of(own, turn)) {
        return false;
    }
    set_next_locked(own, NULL, NULL, 0);
    own->is_writing = false;
    if (ends) {
        cubby_value_clear(&own->run);
    }
    return true;
}

void draft_withdraw(host_turn *turn) {
    take_back(turn, false);
}

void draft_end(host_turn *turn) {
    if (take_back(turn, true) && !chat_is_local(turn->chat)) {
        sender_wake(turn->chat);
    }
}

static bool have_one_run(const cubby_value *one, const cubby_value *other) {
    return one && other && cubby_value_equals(cubby_get(one, "run_id"), cubby_get(other, "run_id"));
}

/* Its row is then one to remove. */
static void let_go(chat *self) {
    drafts *own = &self->sender.drafts;
    own->has_stale |= own->shown && !chat_is_local(self);
    cubby_value_clear(&own->shown);
}

/* In one step, so that the message is at all times either a draft or the answer. */
static int store_exchange(chat *self, const cubby_value *row, const cubby_value *draft,
                          bool is_draft_again) {
    database *tables = self->host->database;
    if (chat_is_local(self)) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *list = CUBBY_ARRAY_OF(cubby_value_ref(draft));
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_UNSYNCED, &transaction, NULL));
    CUBBY_TRY(is_draft_again ? outbox_add(tables, self->address, list, NULL)
                             : outbox_update_draft(tables, draft, true, NULL));
    CUBBY_TRY(outbox_update(tables, row, NULL));
    return database_commit(&transaction, NULL);
}

/* An edit notifies nobody, and stays where its draft is. So after work, or after other messages,
 * the answer is a new message. */
void draft_offer_place(chat *self, cubby_value *row) {
    drafts *own = &self->sender.drafts;
    pthread_mutex_lock(&self->host->chats.lock);
    bool is_fit = chat_is_local(self) || (own->is_latest && !own->has_worked);
    pthread_mutex_unlock(&self->host->chats.lock);
    own->is_latest = false;
    if (!have_one_run(own->shown, row) ||
        !cubby_text_equals(cubby_get_text(row, "kind"), "answer")) {
        return;
    }
    const char *id = cubby_get_string(own->shown, "replaces", NULL);
    if (is_fit && id && cubby_get_int(row, "tries", 0) == 0) {
        cubby_object_set_take(row, "replaces", cubby_string(id));
        if (store_exchange(self, row, own->shown, false) == 0) {
            cubby_value_clear(&own->shown);
        } else {
            cubby_object_set_take(row, "replaces", cubby_null());
        }
    }
    let_go(self);
}

/* Its text is sent only to find a draft again by its key, or to close one that cannot be removed.
 */
static cubby_value *row_new(const char *run_id, const cubby_value *message) {
    cubby_value *row = reply_new(REPLY_ANSWER, run_id, message);
    cubby_object_set_take(row, "kind", cubby_string("draft"));
    cubby_object_set_take(row, "text", cubby_string("This message is out of date."));
    return row;
}

void draft_refuse_place(chat *self, cubby_value *row) {
    CUBBY_AUTO_VALUE cubby_value *draft = row_new(cubby_get_string(row, "run_id", NULL), NULL);
    cubby_object_set_take(draft, "replaces", cubby_value_ref(cubby_get(row, "replaces")));
    cubby_object_set_take(row, "replaces", cubby_null());
    store_exchange(self, row, draft, true);
    self->sender.drafts.has_stale |= !chat_is_local(self);
}

/* If its first send had an unknown result, the same send gives its id. The removal, and
 * the edit that stands in for one, each have a key that differs from that in a digit. */
static int remove_draft(chat *self, cubby_value *row, cubby_error *error) {
    const platform *given = chat_platform(self);
    platform_receipt receipt;
    char key[REPLY_KEY_SIZE];
    platform_reply reply = reply_view(self, row, key);
    reply.quiet = reply.repeated = true;
    reply.asker = reply.reply_to = NULL;
    if (!reply.replaces) {
        platform_reply again = reply;
        again.text = cubby_text_of("Working" UNFINISHED);
        again.draft = true;
        CUBBY_TRY(attempt_call(self, given->edit, &again, &receipt, error));
        if (!receipt.message_id[0]) {
            return 0;
        }
        cubby_object_set_take(row, "replaces", cubby_string(receipt.message_id));
        reply.replaces = cubby_get_string(row, "replaces", NULL);
    }
    key[0] = key[0] == '0' ? '1' : '0';
    int code =
        given->remove ? attempt_call(self, given->remove, &reply, &receipt, error) : CUBBY_INVALID;
    key[1] = key[1] == '0' ? '1' : '0';
    return failure_is_final(code) ? attempt_call(self, given->edit, &reply, &receipt, error) : code;
}

static void remove_stale(chat *self) {
    drafts *own = &self->sender.drafts;
    database *tables = self->host->database;
    CUBBY_AUTO_VALUE cubby_value *row = NULL;
    cubby_error error;
    int code = outbox_stale_draft(tables, self->address, cubby_get_string(own->shown, "id", ""),
                                  &row, NULL);
    own->has_stale = code < 0 || row;
    if (row) {
        code = chat_platform(self)->edit ? remove_draft(self, row, &error) : 0;
        bool is_over = code == 0 || !attempt_may_repeat(self, row, code);
        code = outbox_update_draft(tables, row, is_over, NULL) ?: is_over ? 0 : code;
    }
    if (code < 0) {
        own->remove_ms = cubby_now_ms() + retry_delay_ms(cubby_get_int(row, "tries", 0) + 1);
    }
}

/* A run whose draft has failed gets no other, which might be a second one. */
static void mute(chat *self, const cubby_value *run) {
    drafts *own = &self->sender.drafts;
    cubby_value_free(own->muted_run);
    own->muted_run = cubby_value_ref(run);
}

static void begin_draft(chat *self, const cubby_value *run, const cubby_value *row,
                        const platform_reply *reply) {
    drafts *own = &self->sender.drafts;
    database *tables = self->host->database;
    CUBBY_AUTO_VALUE cubby_value *list = CUBBY_ARRAY_OF(cubby_value_ref(row));
    if (!chat_is_local(self) && chat_store_finish(self, NULL, list, NULL) < 0) {
        mute(self, run);
        return;
    }
    platform_receipt receipt;
    cubby_error error;
    int code = attempt_call(self, chat_platform(self)->edit, reply, &receipt, &error);
    bool is_shown = code == 0 && receipt.message_id[0];
    bool is_unknown = code < 0 && !failure_is_final(code) && receipt.retry_after_ms <= 0;
    if (is_shown || is_unknown) {
        own->shown = cubby_value_copy(row);
        cubby_object_set_take(own->shown, "replaces",
                              cubby_string(is_shown ? receipt.message_id : NULL));
        own->is_latest = !reply->quiet;
    }
    if (chat_is_local(self)) {
        return;
    }
    if (!is_shown && receipt.retry_after_ms <= 0) {
        mute(self, run);
    }
    outbox_update_draft(tables, own->shown ?: row, !own->shown, NULL);
}

/* An edit that fails is not tried again, since a later one or the answer follows. */
static void edit_draft(chat *self, const cubby_value *run, const platform_reply *reply) {
    platform_receipt receipt;
    cubby_error error;
    int code = attempt_call(self, chat_platform(self)->edit, reply, &receipt, &error);
    if (failure_is_final(code)) {
        mute(self, run);
    } else if (code < 0) {
        self->sender.drafts.edit_ms = cubby_now_ms() + FAILURE_PAUSE_MS;
    }
}

static void show(chat *self, const cubby_value *run, const cubby_value *piece, bool is_progress) {
    drafts *own = &self->sender.drafts;
    CUBBY_AUTO_VALUE cubby_value *row = row_new(cubby_get_string(run, "run_id", NULL), run);
    char key[REPLY_KEY_SIZE];
    platform_reply reply = reply_view(self, row, key);
    reply.draft = true;
    reply.quiet = is_progress;
    reply.asker = is_progress ? NULL : reply.asker;
    reply.text = cubby_get_text(piece, "text");
    reply.markup = cubby_get(piece, "markup");
    reply.replaces = cubby_get_string(own->shown, "replaces", NULL);
    if (own->shown) {
        edit_draft(self, run, &reply);
    } else {
        begin_draft(self, run, row, &reply);
    }
    if (own->shown) {
        cubby_object_set_take(own->shown, "last", cubby_value_ref(piece));
    }
    int64_t interval = chat_platform(self)->limits.edit_interval_ms;
    own->edit_ms = MAX(own->edit_ms, cubby_now_ms() + interval);
    own->progress_ms = cubby_now_ms() + (is_progress ? PROGRESS_INTERVAL_MS : 0);
}

static int64_t show_due_locked(chat *self) {
    const drafts *own = &self->sender.drafts;
    if ((!own->text && !own->doing) || have_one_run(own->run, own->muted_run)) {
        return CUBBY_NEVER;
    }
    int64_t room = rate_draft_locked(self);
    return MAX(MAX(own->due_ms, own->edit_ms), MAX(room, own->text ? 0 : own->progress_ms));
}

static int64_t remove_due_locked(chat *self) {
    const drafts *own = &self->sender.drafts;
    bool has_ended = own->shown && !have_one_run(own->shown, own->run) && !chat_is_local(self);
    if (!own->has_stale && !has_ended) {
        return CUBBY_NEVER;
    }
    int64_t held = rate_held_locked(self);
    return MAX(own->remove_ms, held);
}

int64_t drafts_due_locked(chat *self) {
    int64_t showing = show_due_locked(self), removing = remove_due_locked(self);
    return MIN(showing, removing);
}

/* The line is shown again at each full minute. */
static cubby_value *take_progress_locked(drafts *own) {
    int64_t minutes = (cubby_now_ms() - own->work_began_ms) / MINUTE_MS;
    own->due_ms = own->work_began_ms + (minutes + 1) * MINUTE_MS;
    cubby_buffer line = cubby_buffer_init(256);
    cubby_buffer_printf(&line, "Working: %s (step %" PRId64, own->doing, own->steps);
    if (minutes > 0) {
        cubby_buffer_printf(&line, ", %" PRId64 " min", minutes);
    }
    cubby_buffer_append_string(&line, ")" UNFINISHED);
    return cubby_string_take(&line);
}

/* No work goes on while a question waits for its answer. */
static void show_next(chat *self) {
    drafts *own = &self->sender.drafts;
    pthread_mutex_lock(&self->question.lock);
    bool is_asking = self->question.asker && !chat_is_local(self);
    pthread_mutex_unlock(&self->question.lock);

    pthread_mutex_lock(&self->host->chats.lock);
    bool is_due = !self->sender.has_replies && show_due_locked(self) <= cubby_now_ms() &&
                  (!own->shown || have_one_run(own->shown, own->run));
    if (is_due && is_asking) {
        own->due_ms = cubby_now_ms() + PROGRESS_DELAY_MS;
    }
    bool is_progress = !own->text;
    CUBBY_AUTO_VALUE cubby_value *run = cubby_value_ref(own->run);
    CUBBY_AUTO_VALUE cubby_value *text = !is_due || is_asking ? NULL
                                         : is_progress        ? take_progress_locked(own)
                                                              : CUBBY_MOVE(own->text);
    own->has_worked &= !text || own->shown;
    pthread_mutex_unlock(&self->host->chats.lock);

    CUBBY_AUTO_VALUE cubby_value *piece =
        !text ? NULL
        : is_progress || chat_is_local(self)
            ? CUBBY_OBJECT_OF({"text", cubby_value_ref(text)})
            : markup_preview(cubby_as_text(text), reply_limits(chat_platform(self)), UNFINISHED);
    if (piece && !cubby_value_equals(piece, cubby_get(own->shown, "last")) &&
        rate_claim_draft(self)) {
        show(self, run, piece, is_progress);
    }
    if (piece && is_progress && !own->shown) {
        CUBBY_LOCK(&self->host->chats.lock);
        own->due_ms = own->doing ? own->work_began_ms + PROGRESS_DELAY_MS : own->due_ms;
    }
}

void drafts_run(chat *self) {
    drafts *own = &self->sender.drafts;
    pthread_mutex_lock(&self->host->chats.lock);
    bool is_free = !self->sender.has_replies;
    if (is_free && !have_one_run(own->shown, own->run) && (own->run || !chat_is_local(self))) {
        let_go(self);
    }
    bool removes = is_free && remove_due_locked(self) <= cubby_now_ms();
    pthread_mutex_unlock(&self->host->chats.lock);
    if (removes) {
        remove_stale(self);
    }
    show_next(self);
}
