/* A turn's life, and what its holder may do with it. */
#include "tools/host/attachment.h"
#include "tools/host/chat/gather.h"
#include "tools/host/internal.h"
#include "tools/host/turn/words.h"

void turn_free(host_turn *turn) {
    cubby_value *owned[] = {
        turn->message,         turn->words,        turn->unanswered,    turn->config,
        turn->variables,       turn->overlay,      turn->context,       turn->usage,
        turn->last_delta,      turn->failure,      turn->finish_reason, turn->steering,
        turn->acquired,        turn->box_id,       turn->imported,      turn->messages,
        turn->outcome,         turn->deliveries,   turn->exported,      turn->sent,
        turn->conversation_id, turn->parsed_state, turn->attachments,   turn->scope,
        turn->offered,         turn->notes,        turn->folders};
    pictures_release(turn);
    cubby_fd_clear(&turn->run_claim);
    cubby_fd_clear(&turn->chat_claim);

    /* Files that were sent while the run had its claim have left an empty folder. */
    if (!chat_is_local(turn->chat) && cubby_count(turn->exported) > 0) {
        spool_run_sweep(&turn->host->spool, turn->id);
    }
    for (size_t i = 0; i < CUBBY_COUNT(owned); i++) {
        cubby_value_free(owned[i]);
    }
    cubby_cancel_free(turn->stopping);
    cubby_cancel_free(turn->abandoned);
    free(turn);
}

static int64_t next_query_id(host *host) {
    CUBBY_LOCK(&host->lock);
    return ++host->queries;
}

static attachment_source source_of(const chat *self) {
    const host_account *given = &self->account->given;
    int64_t own = self->host->engine.max_file_bytes;
    int64_t platforms = given->platform->limits.max_fetch_bytes ?: INT64_MAX;
    return (attachment_source){given->platform->fetch, given->user,
                               platforms < own ? platforms : own, platforms < own,
                               ATTACHMENT_GRACE_MS};
}

int turn_new(chat *chat, const cubby_value *message, host_turn **turn, cubby_error *error) {
    host *host = chat->host;
    host_turn *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (host_turn){.host = host,
                        .query_id = next_query_id(host),
                        .run_claim = -1,
                        .chat_claim = -1,
                        .abandoned = cubby_cancel_new(host->closing),
                        .chat = chat,
                        .source = source_of(chat),
                        .message = cubby_value_ref(message),
                        .words = words_of(message),
                        .attachments = cubby_array(),
                        .sender = cubby_get_string(message, "sender", ""),
                        .unanswered = gather_members(message),
                        .changed = PTHREAD_COND_INITIALIZER,
                        .parsed_state = cubby_array(),
                        .offered = cubby_object(),
                        .notes = cubby_array(),
                        .folders = cubby_array(),
                        .steering = cubby_array(),
                        .acquired = cubby_object(),
                        .imported = cubby_object(),
                        .messages = cubby_array(),
                        .deliveries = cubby_array(),
                        .files_lock = PTHREAD_MUTEX_INITIALIZER,
                        .exported = cubby_object(),
                        .sent = cubby_object()};
    made->stopping = cubby_cancel_new(made->abandoned);
    cubby_random_uuid(made->id);
    if (!made->abandoned || !made->stopping || cubby_value_failed(made->words)) {
        turn_free(made);
        return cubby_fail_memory(error);
    }
    *turn = made;
    return 0;
}

void turn_configure(host_turn *turn, const turn_settings *settings) {
    turn->config = cubby_value_ref(settings->config);
    turn->variables = cubby_value_ref(settings->variables);
    turn->overlay = cubby_value_ref(settings->overlay);
    turn->kind = settings->kind;
    turn->model = settings->model;
    turn->box = settings->box;
    turn->user = settings->user;
}

int host_turn_wait(host_turn *turn, cubby_wait wait, cubby_value **outcome, cubby_error *error) {
    host *host = turn->host;
    CUBBY_LOCK(&host->lock);
    while (!turn->outcome) {
        CUBBY_TRY(cubby_wait_cond(wait, &turn->changed, &host->lock, "the turn", error));
    }
    *outcome = cubby_value_ref(turn->outcome);
    return 0;
}

void host_turn_cancel(host_turn *turn) {
    pthread_mutex_lock(&turn->host->lock);
    if (!turn->cancel_requested_at && !turn->ended) {
        turn->cancel_requested_at = cubby_epoch_ms() / 1000;
    }
    pthread_mutex_unlock(&turn->host->lock);
    cubby_cancel_set(turn->stopping);
}

void host_turn_abandon(host_turn *turn) {
    cubby_cancel_set(turn->abandoned);
}

int turn_check_sender(host_turn *turn, cubby_error *error) {
    const host_options *options = &turn->host->options;
    if (!options->policy.may_talk ||
        options->policy.may_talk(options->user, &turn->chat->name, turn->sender)) {
        return 0;
    }
    host_turn_cancel(turn);
    host_turn_abandon(turn);
    return cubby_fail(error, CUBBY_CANCELLED, "the sender may no longer talk to the bot");
}

cubby_value *host_turn_facts(host_turn *turn) {
    CUBBY_LOCK(&turn->host->lock);
    cubby_value *imported = cubby_array();
    for (size_t i = 0; i < cubby_count(turn->attachments); i++) {
        attachment_ref ref = attachment_ref_at(i);
        const cubby_value *item = cubby_get(turn->imported, ref.text);
        if (item) {
            cubby_array_push_take(imported, cubby_value_ref(item));
        }
    }
    const cubby_value *reuse_key = cubby_get(turn->acquired, cubby_as_string(turn->box_id, ""));
    return CUBBY_OBJECT_OF({"run_id", cubby_string(turn->id)},
                           {"outbox", cubby_string_printf(OUTBOX_FORMAT, turn->id)},
                           {"attachments", imported}, {"box_id", cubby_value_ref(turn->box_id)},
                           {"reuse_key", cubby_value_ref(reuse_key)});
}

void *host_turn_user(const host_turn *turn) {
    return turn->user;
}

host_message host_turn_message(const host_turn *turn) {
    return message_view(turn->chat, turn->message);
}
